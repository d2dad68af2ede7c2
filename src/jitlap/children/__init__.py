"""Child processes: their environment, their logs, their limits and how they fail."""
