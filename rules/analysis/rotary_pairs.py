"""Recognises the pairs of columns that a rotary embedding turns, in the data and in the tables."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rewriter import ELEMENTWISE, VIEWS, Node, Size, Value, need, static

from .cuts import integers_of, order_of
from .index_maps import index_map

MAX_TABLE_NODES = 32


class Columns(NamedTuple):
    """Some of the columns of `x`, times `sign`."""

    x: Value
    columns: range
    sign: int = 1


def members(width: Size, is_interleaved: bool) -> tuple[range, range]:
    """The columns of the pairs' first and second members: neighbours, or else half the axis apart."""
    width = static(width)
    need(width > 0 and width % 2 == 0, "the last axis is not even")
    if is_interleaved:
        return range(0, width, 2), range(1, width, 2)
    return range(width // 2), range(width // 2, width)


def columns_of(value: Value) -> Columns:
    """Looks through negations and views, which keep the order of the elements."""
    sign = 1
    while (negated := _negated(value)) or value.op in VIEWS:
        sign, value = (-sign, negated) if negated else (sign, value.producer.inputs[0])
    need(value.op in ("Slice", "Split", "Gather"), "a part is not cut from a tensor")
    x = value.producer.inputs[0]
    need(x.rank and value.shape[: x.rank - 1] == x.shape[:-1], "a part is not cut from the last axis")
    columns = _cut(value, static(x.shape[-1]))
    if x.shape[-1] == 2 and len(columns) == 1 and x.op in VIEWS:  # the pairs may have an axis of their own
        whole = x.producer.inputs[0]
        if whole.rank and whole.shape[:-1] == x.shape[:-2]:
            return Columns(whole, range(columns[0], static(whole.shape[-1]), 2), sign)
    return Columns(x, columns, sign)


def _negated(value: Value) -> Value | None:
    """`x`, if the value is `-x` or `x * -1`."""
    if value.op == "Neg":
        return value.producer.operand(0)
    if value.op != "Mul":
        return None
    x, number = sorted(value.producer.inputs, key=lambda operand: operand.scalar == -1)
    return x if number.scalar == -1 else None


def _cut(value: Value, width: int) -> range:
    node = value.producer
    if node.op == "Slice":
        need(len(node.inputs) > 3 and None not in node.inputs, "a part is not cut from the last axis")
        starts, ends, axes, *steps = map(integers_of, node.inputs[1:])
        need(axes in ((-1,), (value.rank - 1,)), "a part is not cut from the last axis")
        step = steps[0][0] if steps else 1
        need(step > 0, "a part is reversed")
        return range(width)[starts[0] : ends[0] : step]
    need(_is_on_last_axis(node), "a part is not cut from the last axis")
    if node.op == "Split":
        start = sum(static(other.shape[-1]) for other in node.outputs[: node.outputs.index(value)])
        return range(start, start + static(value.shape[-1]))
    indices = integers_of(node.inputs[1])
    need(len(indices) == 1 and width, "a part is not one column")
    return range(indices[0] % width, indices[0] % width + 1)


def _is_on_last_axis(node: Node) -> bool:
    return node.attrs["axis"] in (-1, node.inputs[0].rank - 1)


def swap_of(swapped: Value, x: Value) -> tuple[bool, int, int]:
    """For `x` with the members of each pair exchanged: whether pairs are interleaved, and each member's sign."""
    if swapped.op == x.op == "Cast" and x.producer.inputs[0].is_float:
        swapped, x = swapped.producer.inputs[0], x.producer.inputs[0]
    is_interleaved = swapped.op in VIEWS
    joined = (swapped.producer.inputs[0] if is_interleaved else swapped).producer
    need(joined.op == "Concat" and len(joined.inputs) == 2, "the other term does not join two parts")
    need(_is_on_last_axis(joined), "the parts are not joined on the last axis")
    need(swapped.shape == x.shape, "the other term has another shape")
    need(not is_interleaved or joined.out.shape[-1] == 2, "the parts are not interleaved")
    first, second = map(columns_of, joined.inputs)
    need(first.x is x and second.x is x, "the parts are not of x")
    need(
        (second.columns, first.columns) == members(x.shape[-1], is_interleaved), "they are not swapped pairs"
    )
    return is_interleaved, first.sign, second.sign


def pair_sign(table: Value, is_interleaved: bool) -> int:
    """1 if the members of each pair of columns are equal, -1 if they are opposite, and 0 if that is not known."""
    signs: dict[Value, int] = {}

    def sign_of(value: Value) -> int:
        if value not in signs and len(signs) < MAX_TABLE_NODES:
            signs[value] = 0
            signs[value] = find_sign(value)
        return signs.get(value, 0)

    def find_sign(value: Value) -> int:
        if value.shape[-1:] in ((), (1,)):
            return 1
        if value.is_constant:
            first, second = (value.array[..., part] for part in members(value.shape[-1], is_interleaved))
            return (
                1
                if np.array_equal(first, second)
                else -int(value.is_float and np.array_equal(first, -second))
            )
        if value.node is None or not value.node.inputs:
            return 0
        node = value.node
        x = node.inputs[0]
        if node.op == "Mul":
            return sign_of(x) * sign_of(node.inputs[1])
        if node.op in ("Sin", "Neg") or (node.op == "Cast" and x.is_float and value.is_float):
            return sign_of(x)
        if node.op in ELEMENTWISE:
            return int(all(sign_of(operand) == 1 for operand in node.inputs))
        if node.op == "MatMul" and node.inputs[1].rank > 1:
            return sign_of(node.inputs[1])
        if node.op == "Gather" and _is_on_last_axis(node):
            return int(node.inputs[1].rank > 0 and sign_of(node.inputs[1]) == 1)
        if _repeats_in_pairs(value, is_interleaved):
            return 1
        return sign_of(x) if _keeps_columns(value) else 0

    return sign_of(table)


def _keeps_columns(value: Value) -> bool:
    node = value.producer
    if node.op == "Slice":
        axes = node.operand(3)
        is_elsewhere = axes is not None and {-1, value.rank - 1}.isdisjoint(integers_of(axes))
    elif node.op == "Transpose":
        is_elsewhere = order_of(value.producer)[-1] == value.rank - 1
    else:
        is_elsewhere = node.op in VIEWS or node.op in ("Gather", "Expand", "Tile")
    return is_elsewhere and node.inputs[0].shape[-1:] == value.shape[-1:]


def _repeats_in_pairs(table: Value, is_interleaved: bool) -> bool:
    layout = index_map(table, through_repeats=True)
    source = layout.source
    if layout.keeps_order and source.op == "Concat" and _is_on_last_axis(source.producer):
        first, *others = source.producer.inputs
        is_paired = static(table.shape[-1]) % 2 == 0 and source.shape[-1] == 2
        return others == [first] and (is_paired if is_interleaved else source.shape[-1] == table.shape[-1])
    axes = layout.axes()
    size, place = axes[-1][-1 if is_interleaved else 0] if axes else (0, ())
    return place is None and size % 2 == 0
