"""The engine: the sweeps, the one place that edits the graph, folding, merging and the report."""

from .report import Report
from .run import run
from .settings import Settings

__all__ = ["Report", "Settings", "run"]
