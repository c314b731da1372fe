"""The configs that ship, installed as mfng.examples."""
