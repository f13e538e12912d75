"""Fewer nodes: views, slices, casts, logic and control flow."""
