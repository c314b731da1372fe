"""Files and arrays as tables of numbers, before any model interprets them."""
