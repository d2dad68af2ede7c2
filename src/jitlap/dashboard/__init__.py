"""The dashboard: its pages, as files or from a server."""
