"""Compares the kernels that two sides generate."""
