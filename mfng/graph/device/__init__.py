"""What graphs compile to under JAX, the route to a GPU. `dispatch` and `runner` import it."""
