"""What an energy's derivatives tell: conditionals, scores, faults, and how offsets move."""
