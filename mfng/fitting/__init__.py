"""From a table to a trained model, with no settings to choose."""
