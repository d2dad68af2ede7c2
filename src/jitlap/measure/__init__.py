"""Takes one case from its settings to its result."""
