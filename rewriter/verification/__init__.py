"""Compares models by running them in onnxruntime."""
