"""Slides, from their feature files to heat maps. It starts at ``medium.py``."""
