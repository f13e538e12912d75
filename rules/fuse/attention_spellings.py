"""Other frameworks' spellings of an attention block become the plain one, which also takes fewer nodes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from onnx import TensorProto

from rewriter import VIEWS, Size, Unshared, Value, need, op, product, reshape, rule

from ..analysis.attention_blocks import behind_weights, read_block
from ..analysis.index_maps import broadcast_across_view, index_map
from ..analysis.ramps import ramp_of
from ..analysis.repeats import SIGNED_TYPES, expanded, only_number

MAX_MASK_DEPTH = 3


@rule("MatMul(weights := (Softmax | Cast | View)(*_), merged := View(v, *_))")
def unmerge_attention_heads(weights: Value, merged: Unshared, v: Value, out: Value) -> Value:
    """MatMul takes two batch axes, so the heads need not be merged into the batch and split again."""
    need(v.rank == 4 and merged.shape == (product(v.shape[:2]), *v.shape[2:]), "no heads are merged")
    softmax, is_guarded = behind_weights(weights)
    block = read_block(softmax)
    need(block.product.op == "MatMul" and not is_guarded, "the block is spelled in another way")
    need(all(shape[-2:] == weights.shape[-2:] for shape in block.shapes), "a mask may enlarge empty scores")
    q, k = block.product.producer.inputs
    leading = v.shape[:2]
    need(q.op in VIEWS and not q.is_shared, "the queries would need another Reshape")
    need(q.shape[:-2] == k.shape[:-2] == weights.shape[:-2] == merged.shape[:1], "an operand is broadcast")
    path = [weights]
    while path[0] is not softmax:
        path.insert(0, path[0].producer.inputs[0])
    path[:0] = block.path
    scores = op.MatMul(*(index_map(x)._replace(shape=(*leading, *x.shape[1:])).build() for x in (q, k)))
    for earlier, later in itertools.pairwise(path):
        node = later.producer
        if node.op == "Softmax":
            scores = op.Softmax(scores, axis=-1)
        elif node.op not in VIEWS:
            operands = (scores if x is earlier else _split(x, later.shape, scores.shape) for x in node.inputs)
            scores = op.like(node, *operands)
    return reshape(op.MatMul(scores, v), out.shape)


def _split(mask: Value, before: Sequence[Size], after: Sequence[Size], depth: int = MAX_MASK_DEPTH) -> Value:
    """The operand for scores of the shape `after`. A mask whose heads were merged too is taken as it was."""
    if depth and mask.shape == before != after:
        if mask.op in ("Cast", "Not", "Where"):
            return op.like(
                mask.producer, *(_split(x, before, after, depth - 1) for x in mask.producer.inputs)
            )
        if mask.op in VIEWS and mask.producer.inputs[0].shape == after:
            return mask.producer.inputs[0]
    return broadcast_across_view(mask, before, after)


@rule("(kept := _ * Cast(keep)) + (fill := Cast(Not(keep)) * number)")
def choose_fill_of_mask(kept: Value, keep: Value, fill: Value, number: float, out: Value) -> Value:
    """The fill in `x * keep + (not keep) * number` is one Where."""
    need(out.dtype == TensorProto.FLOAT and math.isfinite(number), "it is not a finite float32")
    return op.Add(kept, op.Where(keep, op.constant(0, out.dtype), number))


@rule("(kept := x * Cast(repeated := Expand(keep, _))) + Where(repeated, zero, fill)")
def broadcast_blended_mask(
    x: Value, kept: Unshared, keep: Value, zero: Value, fill: Value, out: Value
) -> Value:
    """The mask in `x * keep + fill` is broadcast, and need not be expanded for its two uses."""
    need(x.shape == out.shape, "the mask enlarges x")
    if keep.op in VIEWS and keep.shape == (1,) * (keep.rank - 2) + keep.producer.inputs[0].shape:
        keep = keep.producer.inputs[0]
    return op.Add(op.Mul(x, op.Cast(keep, to=x.dtype)), op.Where(keep, zero, fill))


@rule("CumSum(ones, _, exclusive=exclusive)")
def count_with_range(ones: Value, exclusive: int, out: Value) -> Value:
    """The running sum of a vector of ones is a Range."""
    need(only_number(ones) == 1 and ones.dtype in SIGNED_TYPES and ones.rank == 1, "it does not count")
    first = 0 if exclusive else 1
    return op.Range(*(op.integers(size, out.dtype) for size in (first, first + ones.shape[0], 1)))


@rule("(Div | Mod)(View(positions := Range(*_), *_), width)")
def count_rows_or_columns(positions: Value, width: Value, out: Value) -> Value:
    """The positions in a matrix, divided by its width, are its rows, and the remainders are its columns."""
    need(out.rank == 2 and out.shape == out.producer.inputs[0].shape, "the positions are not a matrix")
    need(ramp_of(positions) == (0, (1,)) and width.contents == out.shape[1:], "it divides by something else")
    is_rows = out.op == "Div"
    indices = op.Range(*(op.integers(size, out.dtype) for size in (0, out.shape[not is_rows], 1)))
    return expanded(op.Unsqueeze(indices, [1]) if is_rows else indices, out.shape)


@rule("(Less | LessOrEqual | Greater | GreaterOrEqual)(difference := a - b, 0)")
def compare_positions_directly(difference: Unshared, a: Value, b: Value, out: Value) -> Value:
    """Comparing a difference of positions with 0 is comparing the positions."""
    need(a.dtype in SIGNED_TYPES and a.is_nonnegative and b.is_nonnegative, "the difference may wrap")
    return reshape(op.like(out.producer, a, b), out.shape)
