"""Random valid graphs, optimized and compared with their originals: `python -m fuzz --help` in tests/."""
