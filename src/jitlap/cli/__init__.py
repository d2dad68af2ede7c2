"""One file per command: parse, call `api`, print."""
