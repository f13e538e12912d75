"""Rotary position embedding: `x * cos + swap(x) * sin`, where `swap` exchanges the two members of each pair."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from rewriter import Phase, Unshared, Value, need, op, reshape, rule, static

from ..analysis.rotary_pairs import columns_of, members, pair_sign, swap_of

KERNEL_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16)


@rule("x * cos + (swapped := (Concat | View | Cast)(*_)) * sin", phase=Phase.FUSE)
def fuse_rotary_embedding(x: Value, cos: Value, swapped: Value, sin: Value, out: Value) -> Value:
    """A rotation of pairs, in halves or interleaved, becomes RotaryEmbedding."""
    need(op.has("RotaryEmbedding"), "RotaryEmbedding needs opset 23")
    is_interleaved, first, second = swap_of(swapped, x)
    need(x.shape == out.shape, "the tables enlarge x")
    width = x.shape[-1]
    need(cos.shape[-1:] == sin.shape[-1:] == (width,), "the tables do not have a column for each of x's")
    need(pair_sign(cos, is_interleaved) == 1, "cos may differ between the members of a pair")
    need(pair_sign(sin, is_interleaved) == -first * second, "sin does not make this a rotation")
    # The operator negates the first member's sine, so the second member's is the one to pass.
    start, end, step = (1, width, 2) if is_interleaved else (width // 2, width, 1)
    cos, sin = (op.Slice(table, [start], [end], [-1], [step] if step > 1 else None) for table in (cos, sin))
    return _rotated(x, cos, sin if second == 1 else op.Neg(sin), is_interleaved)


@rule(
    "Concat(a * cos - b * sin, b * cos + a * sin, axis=axis)",
    "View(Concat(View(a * cos - b * sin, *_), View(b * cos + a * sin, *_), axis=axis), *_)",
    phase=Phase.FUSE,
)
def fuse_rotary_from_parts(a: Value, b: Value, cos: Value, sin: Value, axis: int, out: Value) -> Value:
    """A rotation that computes the two members of the pairs apart becomes RotaryEmbedding."""
    need(op.has("RotaryEmbedding"), "RotaryEmbedding needs opset 23")
    is_interleaved = out.op != "Concat"
    joined = out.producer.inputs[0] if is_interleaved else out
    need(axis in (-1, joined.rank - 1), "the parts are not joined on the last axis")
    first, second = columns_of(a), columns_of(b)
    x = first.x
    need(second.x is x and first.sign == second.sign == 1, "the parts are not of one tensor")
    need((first.columns, second.columns) == members(x.shape[-1], is_interleaved), "the parts are not pairs")
    need(a.shape == b.shape and a.shape[:-1] == x.shape[:-1], "the parts are regrouped")
    need(joined.shape == ((*a.shape, 2) if is_interleaved else x.shape), "the tables enlarge x")
    need(cos.shape[-1:] == sin.shape[-1:] == a.shape[-1:], "the tables do not have a column for each pair")
    return reshape(_rotated(x, cos, sin, is_interleaved), out.shape)


def _rotated(x: Value, cos: Value, sin: Value, is_interleaved: bool) -> Value:
    """The operator wants heads on axis 1 or merged into the last, and tables with a row for each batch item."""
    need(x.dtype in KERNEL_TYPES, "runtimes have no kernel for the type")
    need(x.rank in (3, 4), "x has not rank 3 or 4")
    need(max(cos.rank, sin.rank) <= x.rank, "the tables add axes")
    shapes = [(1,) * (x.rank - table.rank) + table.shape for table in (cos, sin)]
    heads_axis = next(
        (axis for axis in (1, 2) if x.rank == 4 and all(shape[axis] == 1 for shape in shapes)), None
    )
    need(x.rank == 3 or heads_axis, "the tables differ from head to head")
    rows = [size for axis, size in enumerate(x.shape[:-1]) if axis != heads_axis]
    cos, sin = (
        op.Expand(reshape(table, [size for axis, size in enumerate(shape) if axis != heads_axis]), [*rows, 1])
        for table, shape in zip((cos, sin), shapes)
    )
    if heads_axis == 1:
        return op.RotaryEmbedding(x, cos, sin, interleaved=is_interleaved)
    heads = x.shape[2] if heads_axis else 1
    merged = reshape(x, (*rows, heads * x.shape[-1]))
    return reshape(op.RotaryEmbedding(merged, cos, sin, interleaved=is_interleaved, num_heads=heads), x.shape)


@rule(
    "Concat(turned := RotaryEmbedding(head, cos, sin, interleaved=interleaved), tail, axis=axis)",
    "Concat(turned := View(RotaryEmbedding(View(head, *_), cos, sin, interleaved=interleaved, num_heads=heads), *_),"
    " tail, axis=axis)",
    phase=Phase.FUSE,
)
def fuse_partial_rotary(
    turned: Unshared,
    head: Value,
    cos: Value,
    sin: Value,
    tail: Value,
    interleaved: int,
    heads: int | None,
    axis: int,
) -> Value:
    """RotaryEmbedding can leave the last columns of each head alone, so they need not be cut off and put back."""
    first, second = columns_of(head), columns_of(tail)
    x, width = first.x, len(first.columns)
    need(
        axis in (-1, x.rank - 1) and x.rank == 4 and turned.shape == head.shape,
        "it is not the last axis of heads",
    )
    need(head.shape[:-1] == x.shape[:-1], "the parts are regrouped")
    need(second.x is x and first.sign == second.sign == 1, "the parts are not of one tensor")
    need(
        (first.columns, second.columns) == (range(width), range(width, static(x.shape[3]))),
        "the parts do not make up x",
    )
    if heads is None:
        need(turned.op == "RotaryEmbedding", "the heads are regrouped for the rotation")
        return op.RotaryEmbedding(x, cos, sin, interleaved=interleaved, rotary_embedding_dim=width)
    need(
        heads == x.shape[2] and turned.producer.inputs[0].shape[:2] == x.shape[:2],
        "the heads are not on axis 2",
    )
    merged = reshape(x, (*x.shape[:2], heads * x.shape[3]))
    rotated = op.RotaryEmbedding(
        merged, cos, sin, interleaved=interleaved, num_heads=heads, rotary_embedding_dim=width
    )
    return reshape(rotated, x.shape)


@rule("(swapped := Concat(negated := Neg(a), b, axis=axis)) * sin", phase=Phase.POLISH, on_request=True)
def move_negation_to_table(
    swapped: Unshared, negated: Unshared, a: Value, b: Value, axis: int, sin: Value
) -> Value:
    """Where each layer negates half of what it multiplies by one table, the table is negated instead, once.

    A runtime that recognises the rotation as it is exported would no longer do so.
    """
    need(sin.is_float and axis in (-1, swapped.rank - 1), "it is not the last axis of floats")
    need(
        sin.shape[-1:] == swapped.shape[-1:] and sin.shape != swapped.shape, "the other factor is not a table"
    )
    need(sin.is_shared, "the table has no other user")
    widths = [static(a.shape[-1]), static(b.shape[-1])]
    need(sum(widths) <= 1024, "the signs would take much room")
    return op.Mul(op.Concat(a, b, axis=axis), op.Mul(sin, np.repeat([-1, 1], widths)))
