"""The commands that write a project's first files."""
