"""MATLAB's MAT files."""
