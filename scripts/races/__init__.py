"""The races of race.py, and what the reproductions share with them."""
