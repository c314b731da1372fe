"""Kernels: what the heavy operations of a graph become on the CPU. They take NumPy arrays."""
