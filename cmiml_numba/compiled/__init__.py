"""The only package with Numba code. Its functions take arrays and scalars, and check nothing."""
