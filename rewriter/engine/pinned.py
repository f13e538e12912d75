"""The views that must stay, although they compute nothing, because a runtime would act otherwise without them."""

from __future__ import annotations

import math

from onnx import TensorProto

from ..graph.model import Model
from ..graph.nodes import Node, Value
from ..operators import ELEMENTWISE, VIEWS
from ..patterns.search import reaches

LAYOUTS = VIEWS | {"Transpose"}
_ABSORBING = -64  # a float16 term below this rounds a visible part of the other away
_COPYING = LAYOUTS | {"Concat", "Expand", "Gather", "Identity", "Slice", "Split"}
_PASSING = _COPYING | ELEMENTWISE | {"Clip"}


def pinned_views(model: Model) -> set[Node]:
    found: set[Node] = set()
    for node in model.graph.walk():
        if node.op in LAYOUTS:
            if node.out.dtype == TensorProto.FLOAT16 and _rounds_scores(node, found):
                found |= {node.inputs[0].producer, node}
        elif node.op in ("Mul", "Div") and _is_endless_factor(node):
            found.update(_between_it_and_products(node))
    return found


def moves_batch(value: Value | None) -> bool:
    """Whether a Transpose gives it that puts the first axis among the last two, and leaves the others in order.

    In float16, onnxruntime crashes while it fuses such a one into a MatMul.
    """
    perm = value.producer.attrs.get("perm") or () if value is not None and value.op == "Transpose" else ()
    return len(perm) > 2 and 0 in perm[-2:] and [axis for axis in perm if axis] == list(range(1, len(perm)))


def _rounds_scores(view: Node, found: set[Node]) -> bool:
    """Whether it follows another view, on the way from a float16 sum that may have a mask in it to a Softmax.

    onnxruntime computes float16 in float32, and rounds only where two views follow each other. Rounding takes the
    scores out of a row that is masked throughout, which changes what Softmax makes of it.
    """
    if view.inputs[0].op not in LAYOUTS:
        return False
    first = view.inputs[0].producer
    return first in found or (_may_be_masked(first.inputs[0]) and reaches(view.out, _is_softmax, _passes))


def _may_be_masked(x: Value) -> bool:
    return x.op == "Add" and all(
        (term.array.min(initial=0) if term.is_constant else term.bounds.low) < _ABSORBING
        for term in x.producer.inputs
    )


def _is_endless_factor(node: Node) -> bool:
    """onnxruntime takes a scalar factor into a MatMul beside it, and then refuses the model unless it is finite."""
    for index, operand in enumerate(node.inputs):
        if operand.facts.constant is not None and operand.facts.size == 1 and operand.is_float:
            number = operand.facts.constant.array().item()
            if not math.isfinite(number) or (number == 0 and index == 1 and node.op == "Div"):
                return True
    return False


def _between_it_and_products(factor: Node) -> list[Node]:
    users = [user for user, _ in factor.out.uses if user.op in _COPYING]
    between = [user for user in users if any(reaches(y, _is_product, _copies) for y in user.outputs)]
    for operand in factor.inputs:
        source = operand
        while source.op in _COPYING:
            source = source.producer.inputs[0]
        if source is not operand and source.op == "MatMul":
            between.append(operand.producer)
    return between


def _is_softmax(user: Node, _: Value) -> bool:
    return user.op in ("Softmax", "LogSoftmax")


def _is_product(user: Node, _: Value) -> bool:
    return user.op == "MatMul"


def _passes(user: Node) -> bool:
    return user.op in _PASSING


def _copies(user: Node) -> bool:
    return user.op in _COPYING
