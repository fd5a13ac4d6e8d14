"""Scores for bag labels and for instance labels."""
