"""The engine: the sweeps, the one place that edits the graph, folding, merging and the report."""

from .report import Report
from .run import Settings, run

__all__ = ["Report", "Settings", "run"]
