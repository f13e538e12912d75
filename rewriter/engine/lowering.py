"""Which nodes the target cannot run, so that the rules of the last phase have to spell them otherwise."""

from __future__ import annotations

from ..errors import OptionError
from ..graph.model import Model
from ..graph.nodes import Node


def nodes_in_the_way(model: Model) -> dict[str, list[Node]]:
    """By what the target lacks of them."""
    found: dict[str, list[Node]] = {}
    for node in model.graph.walk() if model.target.has_gaps else ():
        if (gap := model.objection(node)) is not None:
            found.setdefault(gap, []).append(node)
    return found


def require_lowered(model: Model) -> None:
    if found := nodes_in_the_way(model):
        lines = (f"{gap}: {', '.join(repr(node.label) for node in nodes)}" for gap, nodes in found.items())
        raise OptionError("\n  ".join(["These nodes cannot be said exactly in another way:", *lines]))
