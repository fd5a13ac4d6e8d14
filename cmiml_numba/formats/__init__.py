"""Data sets in files, one format a module."""
