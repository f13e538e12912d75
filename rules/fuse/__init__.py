"""Composites: attention, rotary embedding, normalizations and activations."""
