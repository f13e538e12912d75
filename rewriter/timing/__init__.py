"""Times models side by side in onnxruntime."""

from .race import Race, Timing, Workload, race

__all__ = ["Race", "Timing", "Workload", "race"]
