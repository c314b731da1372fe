"""What the library's operations compile to under Numba."""
