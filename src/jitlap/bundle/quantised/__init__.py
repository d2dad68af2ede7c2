"""Makes quantised models, and the references of those that users bring."""
