"""Small networks with random weights, exported from Keras 3 through tf2onnx and from Flax through jax2onnx."""
