"""Tables to states of a model's visible layers, and back."""
