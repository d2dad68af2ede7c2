"""The bundles of ONNX files."""
