"""Measurements of this optimizer beside its peers. `python -m benchmarks --help` is the way in."""
