"""Solvers of the damped system (L + damping I) y = g."""
