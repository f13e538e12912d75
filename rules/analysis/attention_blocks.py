"""Takes a spelled-out attention block apart: `softmax(cap(scale * q @ k) + mask) @ v`."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto

from rewriter import VIEWS, Declined, Node, Size, Value, need, op

from .attention_products import as_matmul

MAX_STEPS = 16
# A factor beyond this or its inverse could overflow or vanish once it is moved, or be no normal float16.
MAX_FACTOR = 2.0**14


@dataclass
class Block:
    q: Value  # [..., queries, width]
    k: Value  # transposed: [..., width, keys]
    path: list[Value]  # the scores, from the product up to the Softmax
    scale: float = 1.0
    softcap: float = 0.0
    # The nodes that mask the scores, in order, each with the operand that is the scores.
    maskings: list[tuple[Node, Value]] = field(default_factory=list)

    @property
    def product(self) -> Value:
        return self.path[0]

    @property
    def shapes(self) -> list[tuple[Size, ...]]:
        return [scores.shape for scores in self.path]


def behind_weights(weights: Value) -> tuple[Value, bool]:
    """The Softmax's result that the values are weighted by, and whether its NaNs were replaced by 0."""
    is_guarded = False
    while weights.op != "Softmax":
        need(not weights.is_shared, "the attention weights have other users")
        node = weights.producer
        if is_nan_guard(node):
            is_guarded, weights = True, node.inputs[2]
            need(
                len(weights.users) == 2 and not node.inputs[0].is_shared,
                "the attention weights have other users",
            )
            if weights.op == "Softmax":
                return weights, True
            node = weights.producer
        need(_keeps_scores(node), "the first operand does not come from a Softmax")
        weights = node.inputs[0]
    need(not weights.is_shared, "the attention weights have other users")
    return weights, is_guarded


def is_nan_guard(node: Node) -> bool:
    if node.op != "Where":
        return False
    test, zero, x = node.inputs
    return test.op == "IsNaN" and test.producer.inputs[0] is x and zero.scalar == 0 and zero.rank <= x.rank


def _keeps_scores(node: Node) -> bool:
    """Whether the node only changes the float type, or regroups the axes ahead of the last two."""
    if node.op == "Cast":
        return node.inputs[0].is_float and node.out.is_float
    return node.op in VIEWS and node.out.rank >= 2 and node.inputs[0].shape[-2:] == node.out.shape[-2:]


def read_block(softmax: Value) -> Block:
    """Declines the rule, with the reason, if this is not the Softmax of an attention block."""
    need(softmax.producer.attrs["axis"] in (-1, softmax.rank - 1), "the Softmax is not over the last axis")
    block = _read_scores(softmax.producer.inputs[0], MAX_STEPS)
    need(is_movable(block.scale) and is_movable(block.softcap or 1), "the scale or the cap is extreme")
    return block


def _read_scores(scores: Value, steps_left: int, is_pinned: bool = False) -> Block:
    """`is_pinned` says that a later view has the product's size, so that no mask has enlarged the scores."""
    node = scores.producer
    need(steps_left, "the scores do not come from a MatMul")
    need(not scores.is_shared, "the scores have other users")
    if node.op in ("MatMul", "Einsum"):
        (q, q_scale), (k, k_scale) = map(without_scale, as_matmul(node)[:2])
        need(q.rank >= 2 and k.rank >= 2, "q or k is a vector")
        return Block(q, k, [scores], q_scale * k_scale)
    if node.op in ("Add", "Where", "Max"):
        return _read_masking(node, steps_left - 1, is_pinned)
    x, factor = without_scale(scores, once=True)
    is_kept = x is not scores or node.op == "Tanh" or _keeps_scores(node)
    need(is_kept or node.op in VIEWS, f"the scores pass through {node.op}")
    block = _read_scores(node.inputs[0] if x is scores else x, steps_left - 1, is_pinned or not is_kept)
    need(is_kept or scores.shape == block.product.shape, "a view may mix queries and keys")
    block.path.append(scores)
    if node.op == "Tanh" or factor != 1:
        need(not block.maskings, "the scores are scaled or capped after they are masked")
        need(not (block.softcap and node.op == "Tanh"), "the scores are capped twice")
        block.scale *= factor  # c * tanh(s / c) has s = c * (what Tanh got)
        block.softcap = 1.0 if node.op == "Tanh" else block.softcap * factor
    return block


def _read_masking(node: Node, steps_left: int, is_pinned: bool) -> Block:
    need(len(set(node.inputs)) == len(node.inputs), "the scores are combined with themselves")
    refusal = Declined("the mask enlarges the scores")
    for operand in node.inputs[-2:]:
        shape, compared = operand.facts.shape or (), slice(-2 if is_pinned else None)
        is_whole = len(shape) == node.out.rank and shape[compared] == node.out.shape[compared]
        if is_whole and not operand.is_constant and len(node.inputs) <= 3:
            try:
                masking, scores = _as_where(node, operand) or (node, operand)
                block = _read_scores(
                    scores, steps_left if operand is node.inputs[-2] else steps_left // 2, is_pinned
                )
            except Declined as reason:
                refusal = reason if operand is node.inputs[-2] else refusal
            else:
                block.maskings.append((masking, scores))
                block.path += [node.out] if scores is operand else [operand, node.out]
                return block
    raise refusal


def _as_where(node: Node, kept: Value) -> tuple[Node, Value] | None:
    """`scores * keep + fill`, which is TensorFlow's Where in ONNX, as a Where and its scores."""
    if node.op != "Add" or kept.op != "Mul" or kept.is_shared:
        return None
    fill = node.inputs[node.inputs[0] is kept]
    scores, keep = sorted(kept.producer.inputs, key=lambda x: x.is_constant or is_flag(x))
    if scores.shape != kept.shape or keep.scalar is not None:
        return None
    if is_flag(keep) and fill.op == "Where":
        condition, zero, number = fill.producer.inputs
        if condition is keep.producer.inputs[0] and zero.scalar == 0:
            return op.Where(condition, scores, number).producer, scores
    if keep.is_constant and fill.is_constant:
        is_kept, lowest = keep.array == 1, fill.array.min(initial=0)
        if (keep.array == is_kept).all() and (fill.array == np.where(is_kept, 0, lowest)).all():
            return op.Where(op.constant(is_kept), scores, op.constant(lowest)).producer, scores
    return None


def is_flag(x: Value) -> bool:
    return x.op == "Cast" and x.producer.inputs[0].dtype == TensorProto.BOOL


def is_movable(factor: float) -> bool:
    return 1 / MAX_FACTOR <= factor <= MAX_FACTOR


def without_scale(value: Value, once: bool = False) -> tuple[Value, float]:
    """The value ahead of its multiplications by moderate positive numbers, and their product."""
    scale = 1.0
    while value.op in ("Mul", "Div"):
        x, number = value.producer.inputs
        if value.op == "Mul" and number.scalar is None:
            x, number = number, x
        if not (number.scalar and is_movable(number.scalar) and number.rank <= x.rank and x.is_float):
            break
        factor = number.scalar if value.op == "Mul" else 1 / number.scalar
        if not is_movable(scale * factor):
            break
        value, scale = x, scale * factor
        if once:
            break
    return value, scale
