"""The artifact store: files kept by content, in a folder or a bucket. docs/artifacts.md has its layout."""
