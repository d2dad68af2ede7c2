"""Brings answers to GitHub."""
