"""Turns a workload into a bundle: inputs, weights, references and exported graphs, cached on disk."""
