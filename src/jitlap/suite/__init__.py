"""Turns suite files and flags into cases."""
