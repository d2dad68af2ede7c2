"""One module or package for each way to call a workload's stages. Its name is the driver's, and it defines `DRIVER`.

`worker/driver.py` has the interface. A package's `program`, `preparer` and `supervisor` are its halves in the worker,
the builder and the main process.
"""
