"""The tracker: the type, symbolic shape, symbolic contents and bounds of every value."""

from . import elementwise, indexing, views  # noqa: F401  (they register their inferences)
from .tracker import Tracker

__all__ = ["Tracker"]
