"""Git, and the CI service that checked the source out."""
