"""Cuts pieces out of a workload's graph, each as a bundle with its own reference."""
