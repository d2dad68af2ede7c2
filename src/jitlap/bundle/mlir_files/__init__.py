"""The bundles of MLIR and HLO files."""
