"""Finds the constants upstream of a value that can take in a scale and a shift of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from rewriter import Declined, Node, Value, need, op

from .affine import ONE, STEPS, ZERO, Affine, step_of
from .cuts import LAYOUTS, axis_of
from .layers import LINEAR_LAYERS, NORMALIZATIONS, Plan, need_own, scaled, with_affine_after

SELECTIONS = frozenset({"Slice", "Gather", "Expand", "Tile"})
LINEAR = frozenset({"RotaryEmbedding", "AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"})
RECTIFIERS = frozenset({"Relu", "LeakyRelu", "MaxPool"})  # these commute with a positive factor
# The producers that `absorbed` gets anywhere with, for a quick refusal.
TAKE_A_SHIFT = SELECTIONS | {*NORMALIZATIONS, *LINEAR_LAYERS, *LAYOUTS, *STEPS}
TAKE_A_FACTOR = TAKE_A_SHIFT | LINEAR | RECTIFIERS | {"Concat"}
MAX_DEPTH = 12
MAX_BRANCH_NODES = 16


def absorbed(x: Value, affine: Affine, depth: int = 0, is_only_user: bool = False) -> Plan:
    """A plan to compute x scaled and shifted in no more nodes than x takes. Declines if there is none."""
    node = x.node
    if node is None or depth > MAX_DEPTH or (x.is_shared and not is_only_user):
        raise Declined("no constant ahead can take it in")
    need(all(user.graph is node.graph for user in x.users), "it would move into a loop or a branch")
    is_layer = node.op in LINEAR_LAYERS and (node.inputs[1].is_constant or not affine.scales)
    if is_layer or node.op in NORMALIZATIONS:
        return with_affine_after(node, affine)
    if node.op == "Split":
        # The Split's other results are out of reach from here, so another rule takes the last step.
        need(depth, "it follows a Split")
        absorbed(node.inputs[0], across_split(node, {x: affine}), depth + 1)
        return lambda: affine.apply(x)
    if node.op in LAYOUTS:
        return _through(node, 0, affine.ahead_of(node), depth)
    if node.op in SELECTIONS and not node.inputs[0].is_constant:
        need(affine.axis is None, "the constant is not a scalar")
        need(not _follows_split(node), "the selection would move ahead of the factor again")
        return _through(node, 0, affine, depth)
    if (step := step_of(node)) is not None:
        return _into_step(*step, affine, depth)
    need(affine.axis is None and not affine.shifts, "only a scalar factor passes through arithmetic")
    affine.need_movable(x.dtype)
    if node.op in LINEAR or (node.op in RECTIFIERS and affine.scale > 0 and len(node.outputs) == 1):
        return _through(node, 0, affine, depth)
    if node.op in ("Div", "Gather"):
        return _into_factor(node, 0, affine, depth)
    if node.op in ("Mul", "MatMul"):
        try:
            return _into_factor(node, 0, affine, depth)
        except Declined:
            return _into_factor(node, 1, affine, depth)
    need(node.op in ("Add", "Sub", "Concat"), "a factor does not pass through its producer")
    try:
        plans = [absorbed(operand, affine, depth + 1) for operand in node.inputs]
    except Declined:
        return _through_branches(node, affine, depth)
    need(len(set(node.inputs)) == len(plans), "an operand is used twice")
    return lambda: op.like(node, *(plan() for plan in plans))


def across_split(split: Node, affines: dict[Value, Affine]) -> Affine:
    """The map on a Split's operand that has these effects on some of its pieces."""
    axis = axis_of(split) - split.inputs[0].rank
    scales, shifts = [], []
    for piece in split.outputs:
        affine, size = affines.get(piece, Affine()), piece.shape[axis]
        affine.need_axis(axis)
        if not isinstance(size, int) or not size:
            raise Declined("the size of a piece is not known")
        scales.append(np.broadcast_to(affine.scale, size))
        shifts.append(np.broadcast_to(affine.shift, size))
    return Affine(np.concatenate(scales), np.concatenate(shifts), axis)


def _follows_split(node: Node) -> bool:
    """Whether a factor on its way up would come to rest behind a Split."""
    x = node.inputs[0]
    for _ in range(MAX_DEPTH):
        if x.node is None or x.is_shared or x.op in (*LINEAR_LAYERS, "Split") or not x.node.inputs:
            break
        x = x.node.inputs[0] or x
    return x.op == "Split"


def _with_operand(node: Node, index: int, operand: Value) -> Value:
    return op.like(node, *node.inputs[:index], operand, *node.inputs[index + 1 :])


def _through(node: Node, index: int, affine: Affine, depth: int) -> Plan:
    need(node.inputs.count(node.inputs[index]) == 1, "the operand is used twice")
    plan = absorbed(node.inputs[index], affine, depth + 1)
    return lambda: _with_operand(node, index, plan())


def _into_factor(node: Node, index: int, affine: Affine, depth: int) -> Plan:
    factor = node.inputs[index]
    if not factor.is_constant:
        return _through(node, index, affine, depth)
    need_own(factor)
    return lambda: _with_operand(node, index, scaled(factor, affine.scale))


def _into_step(x: Value, step: Affine, affine: Affine, depth: int) -> Plan:
    """Merge with an earlier scale or shift. The part of the other kind has to go further upstream."""
    need(x.dtype != TensorProto.FLOAT16, "float16 has no range or digits to spare")
    if x.op not in LINEAR_LAYERS:  # whose sum has been rounded at the size of its bias already
        step.need_small_shift(x)
    total = step.then(affine, x.dtype)
    for part in (step, affine, total):
        part.need_movable(x.dtype)
    if not (total.scales and total.shifts):
        return lambda: total.apply(x)
    if step.shifts:
        passed, kept = total._replace(shift=ZERO), total._replace(scale=ONE)
    else:
        passed, kept = total._replace(scale=ONE, shift=total.shift / total.scale), total._replace(shift=ZERO)
    is_scalar = passed.scale.ndim == passed.shift.ndim == 0
    plan = absorbed(x, passed._replace(axis=None) if is_scalar else passed, depth + 1)
    return lambda: kept.apply(plan())


def _through_branches(last: Node, affine: Affine, depth: int) -> Plan:
    """Pass a factor through linear branches, as of a rotary embedding, to the value that feeds them."""
    region, uses_seen = [last], Counter(_linear_operands(last))
    while True:
        covered = [value for value, count in uses_seen.items() if count == len(value.uses)]
        if len(uses_seen) == len(covered) == 1:
            break
        nodes = (value.node for value in covered if value.node is not None)
        node = next((n for n in nodes if all(v in covered or not v.uses for v in n.outputs)), None)
        if node is None or node.graph is not last.graph or len(region) > MAX_BRANCH_NODES:
            raise Declined("the branches do not come from one value that only they use")
        for value in node.outputs:
            del uses_seen[value]
        region.append(node)
        uses_seen.update(_linear_operands(node))
    plan = absorbed(covered[0], affine, depth + 1, is_only_user=True)

    def build() -> Value:
        new = {covered[0]: plan()}
        for node in reversed(region):
            results = op.like(node, *(new.get(value, value) for value in node.inputs))
            new.update(zip(node.outputs, results if isinstance(results, list) else [results]))
        return new[last.out]

    return build


def _linear_operands(node: Node) -> Sequence[Value]:
    """The operands that, if all are scaled, scale the results."""
    if node.op in ("Add", "Sub", "Concat"):
        return node.inputs
    if node.op == "Mul":  # tables of cosines and sines are broadcast
        return node.inputs[:1] if node.inputs[0].shape == node.out.shape else node.inputs[1:]
    need(node.op in LAYOUTS or node.op in SELECTIONS or node.op in ("Neg", "Split"), "a branch is not linear")
    return node.inputs[:1]
