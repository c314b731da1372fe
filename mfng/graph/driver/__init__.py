"""A graph as straight-line Python that calls kernels, BLAS and NumPy. It compiles in no time."""
