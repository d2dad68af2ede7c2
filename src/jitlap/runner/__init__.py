"""Starts child processes, and takes each case from its settings to its result."""
