"""Running models in onnxruntime: sessions, made-up and given inputs, and the comparison of results."""
