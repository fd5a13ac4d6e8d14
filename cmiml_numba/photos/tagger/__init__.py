"""PhotoTagger. It starts at ``fitting.py``."""
