"""The environments and checkouts that a case's `pip` and `git` settings ask for."""
