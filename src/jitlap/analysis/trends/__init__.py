"""Finds the changes in the history's series."""
