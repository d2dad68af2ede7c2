"""Judges outputs. Builders import it too, so it runs on Python 3.10 with NumPy alone."""
