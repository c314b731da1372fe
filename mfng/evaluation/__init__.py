"""Likelihoods, and the centering paper's analyses."""
