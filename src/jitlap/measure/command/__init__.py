"""A command case, which is a shell line."""
