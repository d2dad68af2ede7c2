"""PyTorch: eager and Inductor."""
