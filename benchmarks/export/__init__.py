"""Real architectures with narrow, seeded random weights, exported by PyTorch."""
