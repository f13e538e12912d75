"""Turns the ways in which a block masks its scores into the one additive mask that Attention takes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper

from rewriter import Declined, Node, Size, Value, need, op, reshape

from .attention_blocks import Block, is_flag
from .attention_triangles import triangle_of
from .cuts import LAYOUTS
from .index_maps import broadcast_across_view
from .repeats import only_number

# Adding a float32 this far below zero leaves nothing of a score, so it is as good as replacing the score.
ABSORBING = -1e30
HIDDEN = -(2.0**96)  # absorbs scores too, but no kernel takes it for -inf
VANISHING = -1e9  # a key that is masked by this gets no weight beside one with any ordinary score
LOWEST_HALF = -65504
MAX_STEPS = 8
MOVING = LAYOUTS | {"Expand", "Slice", "Trilu"}


def fills_with_lowest_half(block: Block) -> bool:
    """Whether the one masking puts float16's lowest number in the place of scores. Only float32 can add that."""
    if len(block.maskings) != 1:
        return False
    node, scores = block.maskings[0]
    return (
        node.op == "Where"
        and scores.dtype == TensorProto.FLOAT16
        and _other(node, scores).scalar == LOWEST_HALF
    )


def masks_may_be_nan(block: Block) -> bool:
    """Or +inf, which makes a Softmax NaN just the same."""
    bounds = [_other(node, scores).bounds for node, scores in block.maskings]
    return any(each.may_be_nan or each.high == math.inf for each in bounds)


def _other(node: Node, scores: Value) -> Value:
    other: Value = node.inputs[-1] if node.inputs[-2] is scores else node.inputs[-2]
    return other


def additive_mask(block: Block, shape: Sequence[Size], dtype: int, is_guarded: bool) -> Value | None:
    """The mask for scores of `shape`. What layers share is built alike for each, and so merges into one."""
    mask, mask_shape = None, tuple(shape)
    for node, scores in block.maskings:
        is_last = node is block.maskings[-1][0]
        is_hiding = fills_with_lowest_half(block) or (is_last and _fills_below_all(node, scores, mask))
        fill = ABSORBING if is_hiding else None
        own_shape = (*scores.shape[:-2], *shape[-2:])
        if mask is not None and mask_shape != own_shape:
            mask = broadcast_across_view(mask, mask_shape, own_shape)
        mask, mask_shape = _masked(node, scores, mask, dtype, fill), own_shape
    if mask is None:
        return None
    if mask_shape != tuple(shape):
        mask = broadcast_across_view(mask, mask_shape, shape)
    return _with_all_rows(_faithful_when_all_masked(mask, is_guarded), shape)


def _fills_below_all(node: Node, scores: Value, earlier_mask: Value | None) -> bool:
    """Whether it puts a number such as -1e9 in the place of scores. Any lower one then gives the same weights."""
    fill = _other(node, scores).scalar
    if node.op != "Where" or fill is None or not ABSORBING < fill <= VANISHING:
        return False
    if earlier_mask is None:
        return True
    low = earlier_mask.array.min(initial=0) if earlier_mask.is_constant else earlier_mask.bounds.low
    return bool(low > fill / 1024)


def _masked(node: Node, scores: Value, mask: Value | None, dtype: int, fill: float | None) -> Value:
    other = _other(node, scores)
    if node.op == "Add":
        return cast(other, dtype) if mask is None else op.Add(mask, cast(other, dtype))
    fill = fill or other.scalar
    need(
        fill is not None and fill <= ABSORBING,
        "masked scores are replaced by a number that adding cannot give",
    )
    if node.op == "Max":
        need(mask is not None and len(node.inputs) == 2, "the scores are clamped without a mask")
        return op.Max(mask, fill)
    kept = op.constant(0, dtype) if mask is None else mask
    arms = (kept, op.constant(fill, dtype))
    return op.Where(node.inputs[0], *(arms if node.inputs[1] is scores else arms[::-1]))


def causal_diagonal(mask: Value) -> Size | None:
    """If the mask hides just the keys beyond a diagonal, and no query's first key: that diagonal."""
    try:
        diagonal, (seen, hidden) = triangle_of(mask)
    except Declined:
        return None
    limit = LOWEST_HALF if mask.dtype == TensorProto.FLOAT16 else VANISHING
    is_hiding = (seen and not hidden) if mask.dtype == TensorProto.BOOL else (seen == 0 and hidden <= limit)
    return diagonal if is_hiding and diagonal is not None and diagonal >= 0 else None


def _faithful_when_all_masked(mask: Value, is_guarded: bool) -> Value:
    """Kernels give zeros for a row whose mask is nowhere above the lowest float, or above -1e30 on a GPU.

    Softmax spreads such a row evenly over its highest entries, and makes NaN of it if they are -inf.
    """
    lowest = np.finfo(helper.tensor_dtype_to_np_dtype(mask.dtype)).min
    low, is_half = mask.bounds.low, mask.dtype == TensorProto.FLOAT16
    if low >= (-16 if is_half else HIDDEN):
        return mask
    if causal_diagonal(mask) is not None:  # no row is fully masked
        return mask
    depths = None if is_half else _depths(mask)
    if depths == {-math.inf} and is_guarded:
        return mask
    if depths is not None and len(depths) <= 1 and -math.inf not in depths:
        if mask.op == "Where" and all(arm.scalar is not None for arm in mask.producer.inputs[1:]):
            choice, *arms = mask.producer.inputs
            return op.Where(choice, *(op.constant(np.maximum(arm.array, HIDDEN), arm.dtype) for arm in arms))
        return op.Max(mask, HIDDEN)
    highest = op.ReduceMax(mask, [mask.rank - 1]) if mask.rank else mask
    if is_guarded and low < lowest:
        highest = op.Max(highest, lowest)
    if is_half:
        # Adding a large number in float16 would round the scores away. Softmax does not mind a shift of the row.
        return op.Sub(mask, highest)
    # A row that lies wholly below HIDDEN shrinks until its top is there. All other rows are multiplied by 1.
    return op.Mul(mask, op.Div(HIDDEN, op.Min(highest, HIDDEN)))


def _depths(mask: Value, steps: int = MAX_STEPS) -> set[float] | None:
    """The numbers below HIDDEN that a float32 mask may hold. None if they are not known."""
    if mask.bounds.low >= HIDDEN:
        return set()
    if (number := only_number(mask)) is not None:
        return {number}
    if not steps or mask.node is None:
        return None
    operands = mask.producer.inputs
    if mask.op in MOVING:
        return _depths(operands[0], steps - 1)
    if mask.op in ("Where", "Concat") and len(operands) <= 3:
        parts = [_depths(x, steps - 1) for x in operands[mask.op == "Where" :]]
        return None if None in parts else set().union(*filter(None, parts))
    for x, other in (operands, operands[::-1]) if mask.op in ("Add", "Mul") else ():
        if mask.op == "Mul" and is_flag(other):
            return _depths(x, steps - 1)
        is_absorbed = max(-other.bounds.low, other.bounds.high) < HIDDEN * -(2.0**-25)
        if mask.op == "Add" and is_absorbed:
            return _depths(x, steps - 1)
    return None


def _with_all_rows(mask: Value, shape: Sequence[Size]) -> Value:
    """Kernels broadcast a mask over the batch and the heads, but not over queries or keys."""
    if mask.shape[-2:] == tuple(shape[-2:]):
        return mask
    padded = reshape(mask, (1,) * (2 - mask.rank) + mask.shape)
    return op.Expand(padded, [1 if own == size else size for own, size in zip(padded.shape[-2:], shape[-2:])])


def cast(x: Value, dtype: int) -> Value:
    return x if x.dtype == dtype else op.Cast(x, to=dtype)
