"""Pure functions that judge what was measured."""
