"""What one pass over a graph is told, and what it tells."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from ..graph.nodes import Node

KEPT = "keep= names it"
SENSITIVE = "max_error= needs it"


@dataclass(frozen=True)
class Plan:
    """Nodes go by `key`, which holds in each new reading of the same model."""

    precision: str
    narrow_io: bool = False
    kept: Collection[str] = ()
    overflowing: Collection[str] = ()  # values that were measured to be too large for float16
    widened: Counter[str] = field(default_factory=Counter)  # by how many steps: int4, int8, float


@dataclass
class Outcome:
    narrowed: list[str] = field(default_factory=list)  # the keys that `Plan.widened` can act on
    left_wide: dict[str, str] = field(default_factory=dict)  # why, by the label of a node


def key(node: Node) -> str:
    """Results have unique names, and nodes need not."""
    return next((value.name for value in node.outputs if value.name), "")
