"""The tracker: the type, symbolic shape, symbolic contents and bounds of every value."""

from . import (  # noqa: F401  (they register their inferences)
    elementwise,
    indexing,
    linear,
    normalizations,
    reductions,
    selection,
    views,
    windows,
)
from .tracker import Tracker

__all__ = ["Tracker"]
