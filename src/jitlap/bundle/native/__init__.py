"""Bundles of models that are written in tinygrad or in JAX."""
