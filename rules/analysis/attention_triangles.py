"""Recognises masks that have one value up to a diagonal and another beyond it, as a causal mask has."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from onnx import helper

from rewriter import VIEWS, Declined, Node, Size, Value, need, product

from .cuts import cuts_of, taken
from .ramps import ramp_of
from .repeats import only_number

MAX_DEPTH = 10
MAX_READ = 1 << 22  # elements of a constant
_COMPARISONS = {"Less": (1, -1), "LessOrEqual": (1, 0), "Greater": (-1, -1), "GreaterOrEqual": (-1, 0)}
_ARITHMETIC: dict[str, Callable[..., np.ndarray]] = {
    "Add": operator.add,
    "And": operator.and_,
    "Cast": np.asarray,
    "Equal": operator.eq,
    "Max": lambda *terms: np.max(terms, axis=0),
    "Mul": operator.mul,
    "Not": operator.invert,
    "Or": operator.or_,
    "Sub": operator.sub,
    "Where": np.where,
}


class Triangle(NamedTuple):
    """Every matrix has `levels[0]` where `column - row <= diagonal`, and `levels[1]` elsewhere."""

    diagonal: Size | None  # None if the two are the same
    levels: np.ndarray


def triangle_of(value: Value, depth: int = MAX_DEPTH) -> Triangle:
    """Declines if the value is not known to be one."""
    need(value.is_float or value.is_integer, "a mask holds no numbers")
    if (number := only_number(value)) is not None:
        return Triangle(None, _levels(value, number, number))
    need(depth and value.rank >= 2, "the mask is not known to be triangular")
    if value.is_constant:
        return _of_array(value)
    node = value.producer
    if node.op in _COMPARISONS:
        return _of_comparison(node)
    if node.op in _ARITHMETIC:
        parts = [_of_operand(x, value, depth - 1) for x in node.inputs]
        diagonals = {part.diagonal for part in parts} - {None}
        need(len(diagonals) == 1, "the mask has several diagonals")
        need(node.op != "Cast" or not node.inputs[0].is_float or value.is_float, "a float is truncated")
        levels = _ARITHMETIC[node.op](*(part.levels for part in parts))
        return Triangle(diagonals.pop(), _levels(value, *levels))
    if node.op in VIEWS or node.op == "Expand":
        return _of_operand(node.inputs[0], value, depth - 1)
    if node.op == "Trilu":
        return _of_trilu(node, triangle_of(node.inputs[0], depth - 1))
    need(node.op == "Slice", f"the mask passes through {node.op}")
    diagonal, levels = triangle_of(node.inputs[0], depth - 1)
    for axis, cut in cuts_of(node).items():
        if axis >= value.rank - 2 and diagonal is not None:
            need(cut.step == 1, "rows or columns are skipped")
            first = taken(node.inputs[0].shape[axis], cut)[0]
            diagonal += first if axis == value.rank - 2 else -first
    return Triangle(diagonal, levels)


def _of_operand(x: Value, result: Value, depth: int) -> Triangle:
    triangle = triangle_of(x, depth)
    need(triangle.diagonal is None or x.shape[-2:] == result.shape[-2:], "rows or columns may be repeated")
    return triangle


def _levels(like: Value, *numbers: object) -> np.ndarray:
    return np.array(numbers).astype(helper.tensor_dtype_to_np_dtype(like.dtype))


def _of_array(constant: Value) -> Triangle:
    need(0 < product(constant.shape) <= MAX_READ, "the constant is empty, or too large to read")
    array = constant.array
    rows, columns = array.shape[-2:]
    levels = _levels(constant, array.flat[0], array.flat[columns - 1])
    diagonal = int(np.argmax(array.flat[:columns] != levels[0])) - 1
    need((array == np.where(np.tri(rows, columns, diagonal, bool), *levels)).all(), "it is not triangular")
    return Triangle(diagonal, levels)


def _of_comparison(node: Node) -> Triangle:
    """Each is `sign * (left - right) <= limit`, which has to come to a comparison of `column - row`."""
    (sign, limit), out = _COMPARISONS[node.op], node.out
    steps = np.zeros(out.rank, int)
    start: Size = 0
    for x, factor in zip(node.inputs, (sign, -sign)):
        ramp = ramp_of(x)
        need(all(x.shape[a] == out.shape[a - x.rank] for a in ramp.axes), "a dim may be 1 and be repeated")
        start += factor * ramp.start
        steps[out.rank - x.rank :] += factor * np.array(ramp.steps, int)
    for direction in (1, -1):
        wanted = [0] * (out.rank - 2) + [-direction, direction]
        if all(step == other or size == 1 for step, other, size in zip(steps, wanted, out.shape)):
            diagonal = limit - start if direction == 1 else start - limit - 1
            return Triangle(diagonal, np.array([direction == 1, direction != 1]))
    raise Declined("it does not compare columns with rows")


def _of_trilu(node: Node, source: Triangle) -> Triangle:
    need(source.diagonal is None, "the mask has several diagonals")
    given = node.operand(1)
    diagonal = 0 if given is None else given.contents[0]
    if node.attrs["upper"]:
        return Triangle(diagonal - 1, _levels(node.out, 0, source.levels[1]))
    return Triangle(diagonal, _levels(node.out, source.levels[0], 0))
