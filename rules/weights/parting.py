"""A joint projection is taken apart where only a few rows of one piece are read, as of a last layer's queries."""

from __future__ import annotations

from rewriter import Node, Phase, Unshared, Value, need, op, product, reshape, rule, static

from ..analysis.cuts import LAYOUTS, axis_ahead, axis_of, order_of
from ..analysis.formulas import sole_user
from ..analysis.rows import Rows, rows_read


@rule("Split(whole, *_)", group="products", phase=Phase.POLISH)
def part_joint_projection(whole: Unshared, outs: list[Value]) -> dict[Value, Value] | None:
    """The first piece of a product's columns is multiplied apart, on the few rows that are read of it."""
    split, (piece, *others) = outs[0].producer, outs
    reader = sole_user(piece, "Slice", "Gather")
    if reader is None or reader.graph is not split.graph or not others:
        return None
    read = rows_read(reader)
    need(reader.inputs[0] is piece and len(read) == 1, "it is not cut on one axis")
    ((row_axis, rows),) = read.items()
    need(rows.are_few and rows.is_constant, "many rows may be read")
    need(reader.op == "Gather" or len(reader.inputs[1].contents) == 1, "it is not cut on one axis")
    axis = axis_of(split)
    border, *sizes = (static(value.shape[axis]) for value in outs)
    need(min(border, *sizes) > 0 and row_axis != axis, "a piece is empty, or its columns are cut")
    few = _part(whole, axis, range(border), (row_axis, rows.keeping_the_axis()))
    rest = _part(whole, axis, range(border, border + sum(sizes)), None)
    pieces = op.Split(rest, sizes, axis=axis, outputs=len(sizes))
    return {reader.out: reshape(few, reader.out.shape), **dict(zip(others, pieces))}


def _part(value: Value, axis: int, span: range, rows: tuple[int, Rows] | None) -> Value:
    """A span of the axis that a product's columns have become, on some rows or all, from a product of its own."""
    node = value.producer
    need(not value.is_shared and all(user.graph is node.graph for user in value.users), "all of it is needed")
    if node.op in LAYOUTS:
        return _laid_out_part(node, axis, span, rows)
    need(node.op in ("Add", "MatMul") and axis == value.rank - 1, "the pieces are not a product's columns")
    x, stored = node.inputs if node.op == "MatMul" else sorted(node.inputs, key=lambda each: each.is_constant)
    need(stored.is_constant and not stored.is_shared, "the weights cannot be cut once and for all")
    need(stored.shape[-1:] == value.shape[-1:] and x.rank == value.rank, "the weights are broadcast")
    need(stored.rank == (2 if node.op == "MatMul" else 1), "the weights differ by row")
    columns = op.computed(lambda array: array[..., span.start : span.stop].copy(), stored)
    if node.op == "Add":
        need(x.shape == value.shape, "the bias widens the product")
        return op.Add(_part(x, axis, span, rows), columns)
    need(x.op != "DequantizeLinear", "runtimes look for a quantized product as it is")
    return op.MatMul(x if rows is None else rows[1].of(x, rows[0]), columns)


def _laid_out_part(node: Node, axis: int, span: range, rows: tuple[int, Rows] | None) -> Value:
    x, shape = node.inputs[0], list(node.out.shape)
    if rows is not None:
        source = axis_ahead(node, rows[0])
        need(source is not None, "a view regroups the rows")
        shape[rows[0]], rows = rows[1].size, (source or 0, rows[1])
    if node.op == "Transpose":
        return op.like(node, _part(x, order_of(node)[axis], span, rows))
    need(product(node.out.shape[axis:]) == x.shape[-1], "a view mixes the columns with the rows")
    need(rows is None or rows[0] < x.rank - 1, "its columns are cut")
    width, shape[axis] = static(product(shape[axis + 1 :])), len(span)
    return reshape(_part(x, x.rank - 1, range(span.start * width, span.stop * width), rows), shape)
