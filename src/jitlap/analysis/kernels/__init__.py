"""Compares generated kernels, and sums their times."""
