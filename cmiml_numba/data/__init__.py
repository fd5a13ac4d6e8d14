"""Bags, collections, their tags and predictions, with their checks and their scaling."""
