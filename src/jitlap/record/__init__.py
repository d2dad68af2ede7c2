"""The nouns (case, result, run, machine) and their JSON."""
