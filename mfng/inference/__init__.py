"""Questions to a trained model, answered in the user's own columns."""
