"""What several adapters share: graph formats, GPU drivers and sharding."""
