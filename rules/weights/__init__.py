"""Work that moves into stored tensors."""
