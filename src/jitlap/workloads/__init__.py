"""Built-in workloads. They are imported only in child processes."""
