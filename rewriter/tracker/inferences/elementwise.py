"""Operators that work element by element, and the arithmetic on dims that flows through them."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from ...dims import Dim, Kind, Size, TooComplexError, broadcast, floor_div, known, maximum, minimum
from ...graph.facts import BOOL, INT32, INT64, INTEGER_RANGES, Facts, Shape, is_small
from ...graph.nodes import Node
from ...operators import BROADCASTING, UNARY_ELEMENTWISE
from ..registry import CannotRun, as_numbers, fresh, infers, words
from .floats import exact_floats, truncated

_PREDICATES = frozenset(words("Equal Less LessOrEqual Greater GreaterOrEqual IsInf IsNaN"))
# A model that does arithmetic on dims relies on its not overflowing. Factors this large suggest otherwise.
_SUSPECT_FACTOR: dict[int, int] = {INT32: 1 << 12, INT64: 1 << 31}


def broadcast_shapes(*shapes: Shape | None) -> Shape | None:
    """The shape that multidirectional broadcasting gives."""
    if None in shapes:
        return None
    result: Shape = ()
    for shape in dict.fromkeys(shapes):
        if result and shape:
            padding = (1,) * abs(len(shape) - len(result))
            pair = (padding + result, shape) if len(result) < len(shape) else (result, padding + shape)
            result = tuple(map(_broadcast_pair, *pair))
        else:
            result = result or shape or ()
    return result


def _broadcast_pair(a: Size, b: Size) -> Size:
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if (a == 0 or a > 1) and (b == 0 or b > 1):
        if isinstance(a, int) and isinstance(b, int):
            raise CannotRun(f"the dims {a} and {b} do not broadcast")
        known().learn_equal(a, b)
    known().learn_broadcast(a, b)
    for clamped, whole in ((a, b), (b, a)):
        if _is_cut_to_a_limit(clamped, whole):
            known().learn_equal(clamped, whole)
    try:
        return broadcast(known().resolve(a), known().resolve(b))
    except TooComplexError:
        return fresh()


def _is_cut_to_a_limit(clamped: Size, whole: Size) -> bool:
    """Min(n, 512) is 1 only where n is, so beside n it has to be n: a table of positions limits a length."""
    if not isinstance(clamped, Dim) or clamped.kind is not Kind.MIN or whole not in clamped.args:
        return False
    return all(limit == whole or limit > 1 for limit in clamped.args)


def as_array(facts: Facts) -> np.ndarray:
    """The contents of a small tensor as an array of dims, with None for the unknown ones."""
    array = np.empty(as_numbers(facts.shape), object)
    if facts.contents is not None:
        array.ravel()[:] = facts.contents
    return array


def is_followed(dtype: int, shape: Shape | None) -> bool:
    """Whether the elements of such a tensor are tracked one by one."""
    if dtype not in INTEGER_RANGES or shape is None or not all(type(size) is int for size in shape):
        return False
    return is_small(dtype, max([math.prod(as_numbers(shape)), *as_numbers(shape)]))


def with_contents(dtype: int, shape: Shape | None, items: Sequence[Size | None]) -> Facts:
    """Facts with those of the items that the type can hold."""
    contents = tuple(item if item is not None and _fits(item, dtype) else None for item in items)
    return Facts(dtype, shape, None if contents and contents.count(None) == len(contents) else contents)


def _fits(size: Size, dtype: int) -> bool:
    low, high = known().bounds(size)
    least, most = INTEGER_RANGES[dtype]
    if least <= low and high <= most:
        return True
    if isinstance(size, int) or dtype not in _SUSPECT_FACTOR or low > most or high < least:
        return False
    return size.largest_factor < _SUSPECT_FACTOR[dtype]


def _truncating_div(a: Size, b: Size) -> Size | None:
    if b == 0 or not (b >= 0 or b <= 0):
        return None
    sign, b = (1, b) if b >= 0 else (-1, -b)
    return floor_div(a, b) * sign if a >= 0 else -floor_div(-a, b) * sign if a <= 0 else None


def _remainder(a: Size, b: Size) -> Size | None:
    """Only where both kinds of Mod agree."""
    return a - floor_div(a, b) * b if b != 0 and a >= 0 and b >= 0 else None


def _decide(holds: bool, fails: bool) -> int | None:
    return 1 if holds else 0 if fails else None


_ARITHMETIC: dict[str, Callable[..., Size | None]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _truncating_div,
    "Mod": _remainder,
    "Neg": operator.neg,
    "Abs": lambda a: maximum(a, -a),
    "Relu": lambda a: maximum(a, 0),
    "Min": lambda *sizes: functools.reduce(minimum, sizes),
    "Max": lambda *sizes: functools.reduce(maximum, sizes),
    "Equal": lambda a, b: _decide(a == b, a < b or a > b),
    "Less": lambda a, b: _decide(a < b, a >= b),
    "LessOrEqual": lambda a, b: _decide(a <= b, a > b),
    "Greater": lambda a, b: _decide(a > b, a <= b),
    "GreaterOrEqual": lambda a, b: _decide(a >= b, a < b),
    "Not": lambda a: 1 - a,
    "Xor": lambda a, b: int(a != b),
    "Cast": lambda a: a,
}
# These can tell their result from some of their operands.
_LOGIC: dict[str, Callable[..., Size | None]] = {
    "And": lambda a, b: _decide(a == b == 1, 0 in (a, b)),
    "Or": lambda a, b: _decide(1 in (a, b), a == b == 0),
    "Where": lambda choice, a, b: a if choice == 1 or a == b else b if choice == 0 else None,
}


def _is_nonzero(a: Size) -> int | None:
    return _decide(a > 0 or a < 0, a == 0)


def _apply(op: str, dtype: int, shape: Shape | None, operands: Sequence[Facts]) -> Facts:
    if dtype not in INTEGER_RANGES:
        return Facts(dtype, shape, fractions=exact_floats(op, dtype, operands))
    if op == "Cast" and dtype != BOOL and (fractions := operands[0].fractions) and is_followed(dtype, shape):
        return with_contents(dtype, shape, truncated(fractions))
    function = _is_nonzero if (op, dtype) == ("Cast", BOOL) else _ARITHMETIC.get(op) or _LOGIC.get(op)
    if function is None or all(x.contents is None for x in operands) or not is_followed(dtype, shape):
        return Facts(dtype, shape)
    if not all(is_followed(x.dtype, x.shape) for x in operands):
        return Facts(dtype, shape)
    columns = [
        x.contents
        if x.contents and x.shape == shape
        else np.broadcast_to(as_array(x), as_numbers(shape)).flat
        for x in operands
    ]
    items = [function(*row) if op in _LOGIC or None not in row else None for row in zip(*columns)]
    return with_contents(dtype, shape, items)


@infers(*BROADCASTING, *UNARY_ELEMENTWISE)
def elementwise(node: Node, *operands: Facts) -> Facts:
    dtype: int
    if node.op in _PREDICATES:
        dtype = BOOL
    elif node.op == "Cast":
        dtype = node.attrs["to"]
    else:
        typed = operands[:1] if node.op == "Pow" else operands[1:] if node.op == "Where" else operands
        dtype = typed[0].dtype or max(x.dtype for x in typed)
    return _apply(node.op, dtype, broadcast_shapes(*[x.shape for x in operands]), operands)


@infers("CastLike")
def cast_like(node: Node, x: Facts, like: Facts) -> Facts:
    return _apply("Cast", like.dtype, x.shape, [x])


@infers("Clip")
def clip(node: Node, x: Facts, low: Facts | None = None, high: Facts | None = None) -> Facts:
    result = Facts(x.dtype, x.shape, x.contents)
    if any(limit and isinstance(limit.size, int) and limit.size != 1 for limit in (low, high)):
        raise CannotRun("a limit is not a single number")
    for op, limit in (("Max", low), ("Min", high)):
        if limit is not None:
            result = _apply(op, x.dtype, x.shape, [result, Facts(limit.dtype, (), limit.contents)])
    return result
