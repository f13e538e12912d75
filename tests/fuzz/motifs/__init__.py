"""Importing a module registers its motifs."""

from . import arithmetic, attention, composites, control, layout, linear, shapes
from .registry import MOTIFS

__all__ = ["MOTIFS", "arithmetic", "attention", "composites", "control", "layout", "linear", "shapes"]
