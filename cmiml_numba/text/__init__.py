"""Documents, from the file to its tags. It starts at ``medium.py``."""
