"""Many machines, on Dask distributed."""
