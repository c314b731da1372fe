"""The models that ship. Each is only layers, parameters and an energy."""
