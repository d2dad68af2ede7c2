"""A model case, which a builder bundles and a worker runs."""
