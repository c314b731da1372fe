"""Reading and writing pylearn2-style YAML."""
