"""Says where the time of each case goes."""
