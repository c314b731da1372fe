"""What graphs compile to under JAX, the route to a GPU. Only `rewrite` works without it."""
