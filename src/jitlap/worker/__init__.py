"""What runs inside a worker process, on Python 3.10 or later with only the standard library and NumPy."""
