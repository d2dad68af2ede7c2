"""Decodes users' files and words messages about them."""
