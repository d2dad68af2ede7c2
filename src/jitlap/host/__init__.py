"""This machine: what it has, how busy it is, and who holds its cores and GPUs."""
