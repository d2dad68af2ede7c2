"""The bundles of PyTorch modules, and their exports."""
