"""Rotary position embedding: `x * cos + swap(x) * sin`, where `swap` exchanges the two members of each pair."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from rewriter import VIEWS, ELEMENTWISE, Phase, Size, Unshared, Value, need, op, reshape, rule

from .index_maps import index_map, permutation

KERNEL_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16)
MAX_TABLE_DEPTH = 16


class Swap(NamedTuple):
    """The members of each pair on the last axis are exchanged, and then multiplied by `signs`."""

    is_interleaved: bool  # pairs are neighbours, and else half the axis apart
    signs: tuple[int, int]


class Piece(NamedTuple):
    """Some of the columns of `x`, times `sign`."""

    x: Value
    columns: range
    sign: int = 1


@rule("x * cos + (swapped := (Concat | View | Cast)(*_)) * sin", phase=Phase.FUSE)
def fuse_rotary_embedding(x: Value, cos: Value, swapped: Value, sin: Value, out: Value) -> Value:
    """A rotation of pairs, in halves or interleaved, becomes RotaryEmbedding."""
    need(op.has("RotaryEmbedding"), "RotaryEmbedding needs opset 23")
    swap = _as_swap(swapped, x)
    need(x.shape == out.shape, "the tables enlarge x")
    width = x.shape[-1]
    need(cos.shape[-1:] == sin.shape[-1:] == (width,), "the tables do not have a column for each of x's")
    need(_pair_sign(cos, swap.is_interleaved) == 1, "cos may differ between the members of a pair")
    first, second = swap.signs
    need(_pair_sign(sin, swap.is_interleaved) == -first * second, "sin does not make this a rotation")
    # The operator negates the first member's sine, so the second member's is the one to pass.
    start, end, step = (1, width, 2) if swap.is_interleaved else (width // 2, width, 1)
    cos, sin = (op.Slice(table, [start], [end], [-1], [step] if step > 1 else None) for table in (cos, sin))
    return _rotated(x, cos, sin if second == 1 else op.Neg(sin), swap.is_interleaved)


@rule(
    "Concat(a * cos - b * sin, b * cos + a * sin, axis=axis)",
    "View(Concat(View(a * cos - b * sin, *_), View(b * cos + a * sin, *_), axis=axis), *_)",
    phase=Phase.FUSE,
)
def fuse_rotary_from_parts(a: Value, b: Value, cos: Value, sin: Value, axis: int, out: Value) -> Value:
    """A rotation that computes the two members of the pairs apart becomes RotaryEmbedding."""
    need(op.has("RotaryEmbedding"), "RotaryEmbedding needs opset 23")
    is_interleaved = out.op != "Concat"
    joined = out.node.inputs[0] if is_interleaved else out
    need(axis in (-1, joined.rank - 1), "the parts are not joined on the last axis")
    first, second = _as_piece(a), _as_piece(b)
    x = first.x
    need(second.x is x and first.sign == second.sign == 1, "the parts are not of one tensor")
    need((first.columns, second.columns) == _members(x.shape[-1], is_interleaved), "the parts are not pairs")
    need(joined.shape == ((*a.shape, 2) if is_interleaved else x.shape), "the tables enlarge x")
    need(cos.shape[-1:] == sin.shape[-1:] == a.shape[-1:], "the tables do not have a column for each pair")
    return reshape(_rotated(x, cos, sin, is_interleaved), out.shape)


def _rotated(x: Value, cos: Value, sin: Value, is_interleaved: bool) -> Value:
    """The operator wants heads on axis 1 or merged into the last, and tables with a row for each batch item."""
    need(x.dtype in KERNEL_TYPES, "onnxruntime has no kernel for the type")
    need(x.rank in (3, 4), "x has not rank 3 or 4")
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
    first, second = _as_piece(head), _as_piece(tail)
    x, width = first.x, len(first.columns)
    need(
        axis in (-1, x.rank - 1) and x.rank == 4 and turned.shape == head.shape,
        "it is not the last axis of heads",
    )
    need(second.x is x and first.sign == second.sign == 1, "the parts are not of one tensor")
    need(
        (first.columns, second.columns) == (range(width), range(width, x.shape[3])),
        "the parts do not make up x",
    )
    if heads is None:
        return op.RotaryEmbedding(x, cos, sin, interleaved=interleaved, rotary_embedding_dim=width)
    need(
        heads == x.shape[2] and turned.node.inputs[0].shape[:2] == x.shape[:2], "the heads are not on axis 2"
    )
    merged = reshape(x, (*x.shape[:2], heads * x.shape[3]))
    rotated = op.RotaryEmbedding(
        merged, cos, sin, interleaved=interleaved, num_heads=heads, rotary_embedding_dim=width
    )
    return reshape(rotated, x.shape)


@rule("(swapped := Concat(negated := Neg(a), b, axis=axis)) * sin", phase=Phase.POLISH)
def move_negation_to_table(
    swapped: Unshared, negated: Unshared, a: Value, b: Value, axis: int, sin: Value
) -> Value:
    """Where each layer negates half of what it multiplies by one table, the table is negated instead, once."""
    need(sin.is_float and axis in (-1, swapped.rank - 1), "it is not the last axis of floats")
    need(
        sin.shape[-1:] == swapped.shape[-1:] and sin.shape != swapped.shape, "the other factor is not a table"
    )
    need(sin.is_shared, "the table has no other user")
    widths = [a.shape[-1], b.shape[-1]]
    need(all(isinstance(width, int) and width <= 512 for width in widths), "the axis is dynamic or long")
    return op.Mul(op.Concat(a, b, axis=axis), op.Mul(sin, np.repeat([-1, 1], widths)))


def _members(width: Size, is_interleaved: bool) -> tuple[range, range]:
    """The columns of the first and of the second members of the pairs."""
    need(isinstance(width, int) and width > 0 and width % 2 == 0, "the last axis is not a fixed even number")
    assert isinstance(width, int)
    return (
        (range(0, width, 2), range(1, width, 2))
        if is_interleaved
        else (range(width // 2), range(width // 2, width))
    )


def _as_swap(swapped: Value, x: Value) -> Swap:
    if swapped.op == x.op == "Cast" and x.node.inputs[0].is_float:
        swapped, x = swapped.node.inputs[0], x.node.inputs[0]
    is_interleaved = swapped.op in VIEWS
    joined = swapped.node.inputs[0] if is_interleaved else swapped
    need(joined.op == "Concat" and len(joined.node.inputs) == 2, "the other term does not join two parts")
    need(joined.node.attrs["axis"] in (-1, joined.rank - 1), "the parts are not joined on the last axis")
    need(swapped.shape == x.shape, "the other term has another shape")
    need(not is_interleaved or joined.shape[-1] == 2, "the parts are not interleaved")
    first, second = map(_as_piece, joined.node.inputs)
    need(first.x is x and second.x is x, "the parts are not of x")
    need(
        (second.columns, first.columns) == _members(x.shape[-1], is_interleaved),
        "the parts are not swapped pairs",
    )
    return Swap(is_interleaved, (first.sign, second.sign))


def _as_piece(value: Value) -> Piece:
    """Through negations and views, which keep the order of the elements."""
    node = value.node
    need(node is not None, "a part is not cut from a tensor")
    x = node.inputs[0]
    if node.op == "Neg" or node.op in VIEWS:
        piece = _as_piece(x)
        return piece._replace(sign=-piece.sign) if node.op == "Neg" else piece
    need(node.op in ("Slice", "Split", "Gather"), "a part is not cut from a tensor")
    width = x.shape[-1]
    need(
        isinstance(width, int) and value.shape[: x.rank - 1] == x.shape[:-1],
        "a part is not cut from the last axis",
    )
    if node.op == "Slice":
        starts, ends, axes, steps = (
            operand and operand.facts.ints for operand in map(node.operand, range(1, 5))
        )
        need(axes in ((-1,), (x.rank - 1,)) and starts and ends, "a part is not cut from the last axis")
        need(node.operand(4) is None or (steps and steps[0] > 0), "a part may be reversed")
        columns = range(width)[starts[0] : ends[0] : steps[0] if steps else 1]
    else:
        need(node.attrs["axis"] in (-1, x.rank - 1), "a part is not cut from the last axis")
        if node.op == "Split":
            start = sum(other.shape[-1] for other in node.outputs[: node.outputs.index(value)])
            need(isinstance(start, int) and isinstance(value.shape[-1], int), "the parts are dynamic")
        else:
            need(len(node.inputs[1].facts.ints or ()) == 1, "a part is not one column")
            start = node.inputs[1].facts.ints[0] % width
        columns = range(start, start + (value.shape[-1] if node.op == "Split" else 1))
    if width == 2 and len(columns) == 1 and x.op in VIEWS:  # the pairs have an axis of their own
        whole = x.node.inputs[0]
        if whole.shape[:-1] == x.shape[:-2] and isinstance(whole.shape[-1], int):
            return Piece(whole, range(columns[0], whole.shape[-1], 2))
    return Piece(x, columns)


def _pair_sign(table: Value, is_interleaved: bool, depth: int = 0) -> int:
    """1 if the members of each pair of columns are equal, -1 if they are opposite, and 0 if that is not known."""
    node, shape = table.node, table.facts.shape
    if shape is not None and shape[-1:] in ((), (1,)):
        return 1
    if shape is None or not isinstance(shape[-1], int) or shape[-1] % 2 or depth > MAX_TABLE_DEPTH:
        return 0
    if table.is_constant:
        first, second = (table.array[..., columns] for columns in _members(shape[-1], is_interleaved))
        return 1 if np.array_equal(first, second) else -1 if np.array_equal(first, -second) else 0
    if node is None:
        return 0
    x = node.inputs[0]

    def sign_of(value: Value) -> int:
        return _pair_sign(value, is_interleaved, depth + 1)

    if node.op == "Mul":
        return sign_of(x) and sign_of(x) * sign_of(node.inputs[1])
    if node.op in ("Sin", "Neg") or (node.op == "Cast" and x.is_float):
        return sign_of(x)
    if node.op in ELEMENTWISE:
        return int(all(sign_of(operand) == 1 for operand in node.inputs))
    if node.op == "MatMul" and node.inputs[1].rank > 1:
        return sign_of(node.inputs[1])
    on_last_axis = node.attrs.get("axis") in (-1, (x.facts.rank or 0) - 1)
    if node.op == "Concat" and on_last_axis:
        return int(not is_interleaved and len(node.inputs) == 2 and x is node.inputs[1])
    if node.op == "Gather" and on_last_axis:
        return int(sign_of(node.inputs[1]) == 1 and node.inputs[1].rank > 0)
    if node.op in VIEWS or node.op in ("Transpose", "Expand", "Tile"):
        if _repeats_in_pairs(table, is_interleaved):
            return 1
    if x.facts.shape is None or x.shape[-1:] != shape[-1:]:
        return 0
    if node.op == "Slice":
        axes = node.operand(3)
        keeps_columns = axes is not None and not {-1, x.rank - 1} & set(axes.facts.ints or [-1])
    else:
        is_moved = node.op == "Transpose" and permutation(table)[-1] != x.rank - 1
        keeps_columns = not is_moved and (
            node.op in VIEWS or node.op in ("Gather", "Expand", "Tile", "Transpose")
        )
    return sign_of(x) if keeps_columns else 0


def _repeats_in_pairs(table: Value, is_interleaved: bool) -> bool:
    layout = index_map(table, through_repeats=True)
    if is_interleaved and layout.keeps_order and layout.source.op == "Concat":  # stack((t, t), -1)
        node = layout.source.node
        is_stacked = layout.source.shape[-1] == 2 and node.attrs["axis"] in (-1, layout.source.rank - 1)
        return is_stacked and len(node.inputs) == 2 and node.inputs[0] is node.inputs[1]
    axes = layout.axes()
    size, place = axes[-1][-1 if is_interleaved else 0] if axes else (0, ())
    return place is None and size % 2 == 0
