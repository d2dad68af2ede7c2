"""Cuts a faulty case down to the ops that show its fault."""
