"""Reading and writing data files, one module a format."""
