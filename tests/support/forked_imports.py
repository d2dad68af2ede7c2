"""What the server of forked.py imports before its first fork."""

import gc

import forked

forked.import_all()
gc.freeze()
