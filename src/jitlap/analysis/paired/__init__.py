"""Judges two sides that were measured in pairs of processes."""
