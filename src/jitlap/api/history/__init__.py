"""The commands that read or change the history."""
