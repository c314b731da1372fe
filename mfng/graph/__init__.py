"""What the library adds to PyTensor: loops, random numbers, fast operations and compilation."""
