"""Reads what each compiler generated. It runs beside the compiler: in a worker, or in a user's own script."""
