"""One adapter per compiler. Each is imported only in a worker that was asked for it."""
