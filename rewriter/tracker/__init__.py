"""The tracker: the type, symbolic shape, symbolic contents and bounds of every value."""

from . import (  # noqa: F401  (they register their inferences)
    attention,
    containers,
    elementwise,
    images,
    indexing,
    linear,
    microsoft,
    normalizations,
    recurrent,
    reductions,
    selection,
    signals,
    views,
    windows,
)
from .tracker import Tracker

__all__ = ["Tracker"]
