"""One file per command: parse, call, print. Every command that a file here defines is part of `jitlap`."""
