"""The float16 views that must stay, because their rounding shows.

onnxruntime computes float16 in float32, and rounds only where two views follow each other. Rounding takes the scores
out of a row that is masked throughout, which changes what Softmax makes of it.
"""

from __future__ import annotations

from onnx import TensorProto

from ..graph.model import Model
from ..graph.nodes import Node, Value
from ..operators import ELEMENTWISE, VIEWS
from ..patterns.search import reaches

LAYOUTS = VIEWS | {"Transpose"}
_ABSORBING = -64  # a float16 term below this rounds a visible part of the other away
_PASSING = LAYOUTS | ELEMENTWISE | {"Clip", "Concat", "Expand", "Gather", "Identity", "Slice", "Split"}


def rounding_views(model: Model) -> set[Node]:
    """The runs of views that take a float16 sum, which may have a mask in it, to a Softmax."""
    found: set[Node] = set()
    for node in model.graph.walk():
        if node.op in LAYOUTS and node.out.dtype == TensorProto.FLOAT16 and node.inputs[0].op in LAYOUTS:
            first = node.inputs[0].producer
            if first in found or (
                _may_be_masked(first.inputs[0]) and reaches(node.out, _is_softmax, _passes)
            ):
                found |= {first, node}
    return found


def _may_be_masked(x: Value) -> bool:
    return x.op == "Add" and all(
        (term.array.min(initial=0) if term.is_constant else term.bounds.low) < _ABSORBING
        for term in x.producer.inputs
    )


def _is_softmax(user: Node, _: Value) -> bool:
    return user.op in ("Softmax", "LogSoftmax")


def _passes(user: Node) -> bool:
    return user.op in _PASSING
