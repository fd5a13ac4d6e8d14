"""Distances, ε-graphs and bag kernels: checked Python entry points to the compiled code."""
