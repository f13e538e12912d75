"""The tracker: the type, symbolic shape, symbolic contents and bounds of every value."""

from . import inferences  # noqa: F401  (they register themselves)
from .tracker import Tracker

__all__ = ["Tracker"]
