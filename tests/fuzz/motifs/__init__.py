"""Importing a module registers its motifs."""

from . import (
    arithmetic,
    attention,
    composites,
    control,
    encoders,
    exponentials,
    identities,
    indexing,
    layout,
    linear,
    pieces,
    recurrent,
    repeats,
    shapes,
    statistics,
)
from .registry import MOTIFS

__all__ = [
    "MOTIFS",
    "arithmetic",
    "attention",
    "composites",
    "control",
    "encoders",
    "exponentials",
    "identities",
    "indexing",
    "layout",
    "linear",
    "pieces",
    "recurrent",
    "repeats",
    "shapes",
    "statistics",
]
