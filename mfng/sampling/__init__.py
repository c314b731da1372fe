"""Gibbs sampling and mean-field inference, for any energy."""
