"""What the commands that are not jobs print."""
