"""The metric, its Kronecker approximation and the solvers."""
