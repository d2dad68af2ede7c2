"""Says whether a change made each case slower."""
