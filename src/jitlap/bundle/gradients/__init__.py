"""What a bundle needs for `mode=train`. docs/training.md has the method."""
