"""Numeric bounds of whole tensors, and whether they may hold NaN."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import ml_dtypes

from ..dims import known
from ..graph.facts import BOOL, FLOAT_TYPES, INTEGER_RANGES, LARGEST_FLOAT, Bounds, Facts
from ..graph.nodes import Node
from ..graph.tensors import NUMPY_TYPES
from ..operators import VIEWS
from .intervals import ELEMENTWISE, ONE, ZERO, extreme, may_be_zero, verdict
from .joining import hull
from .registry import words

# Takes the node, the result's type and the operands' facts. It need not think of rounding or wrapping.
Bounding: TypeAlias = Callable[..., Bounds | None]

LARGEST_DIM = 2**60  # what is computed from dims is taken to stay below this
_INF = math.inf
_ANY = Bounds()
_FLOAT_INFO = {dtype: ml_dtypes.finfo(NUMPY_TYPES[dtype]) for dtype in FLOAT_TYPES}
_BOUNDINGS: dict[str, Bounding] = {}


def with_bounds(node: Node, operands: Sequence[Facts | None], results: Sequence[Facts]) -> list[Facts]:
    """The results with their bounds, where those say more than the type and the contents do."""
    bounding = _BOUNDINGS.get(node.op)
    if bounding is None or not results:
        return list(results)
    first = results[0]
    has_contents = first.contents is not None and None not in first.contents
    if first.bounds is not None or has_contents or not _is_numeric(first.dtype):
        return list(results)
    bounds = bounding(node, first.dtype, *operands)
    if bounds is None or (bounds := _held_in(first.dtype, bounds)) is None:
        return list(results)
    count = len(results) if node.op == "Split" else 1
    return [*(facts._replace(bounds=bounds) for facts in results[:count]), *results[count:]]


def range_of(facts: Facts) -> Bounds:
    """The tightest bounds that the facts give."""
    if facts.bounds is not None or not facts.contents:
        return facts.range
    intervals = [known().bounds(item) for item in facts.contents if item is not None]
    if len(intervals) < len(facts.contents):
        return facts.range
    least, most = INTEGER_RANGES[facts.dtype]
    low, high = min(low for low, _ in intervals), max(high for _, high in intervals)
    low, high = -LARGEST_DIM if low == -_INF else low, LARGEST_DIM if high == _INF else high
    return Bounds(max(min(low, high), least), min(max(low, high), most), False)


def _is_numeric(dtype: int) -> bool:
    return dtype in FLOAT_TYPES or dtype in INTEGER_RANGES


def _held_in(dtype: int, bounds: Bounds) -> Bounds | None:
    """What remains of exact bounds once the type has wrapped or rounded the elements."""
    low, high, may_be_nan = bounds
    if dtype in INTEGER_RANGES:
        least, most = INTEGER_RANGES[dtype]
        is_useful = least <= low <= high <= most and (low, high) != (least, most)
        return Bounds(int(low), int(high), False) if is_useful else None
    if bounds == _ANY or not low <= high:
        return None
    rounded = Bounds(_rounded_down(low, dtype), 0.0 - _rounded_down(-high, dtype), may_be_nan)
    return None if rounded == _ANY else rounded


def _rounded_down(number: float, dtype: int) -> float:
    largest, info = LARGEST_FLOAT[dtype], _FLOAT_INFO[dtype]
    if abs(number) > largest:
        return largest if number > 0 else -_INF
    if abs(number) < float(info.tiny):  # a runtime may flush these to zero
        return 0.0 if number >= 0 else -float(info.tiny)
    unit = math.frexp(number)[1] - 1 - int(info.nmant)
    return math.ldexp(math.floor(math.ldexp(number, -unit)), unit)


def _bounds(*ops: str) -> Callable[[Bounding], Bounding]:
    def register(bounding: Bounding) -> Bounding:
        _BOUNDINGS.update(dict.fromkeys(ops, bounding))
        return bounding

    return register


@_bounds(*VIEWS, *words("Compress DepthToSpace Expand Gather GatherElements GatherND ReverseSequence"))
@_bounds(*words("Slice SpaceToDepth Split Tile TopK Transpose Unique"))
def _picked(node: Node, dtype: int, x: Facts, *others: Facts | None) -> Bounds:
    return range_of(x)


@_bounds("Concat")
def _concat(node: Node, dtype: int, *parts: Facts) -> Bounds:
    return hull(*map(range_of, parts))


@_bounds("Where")
def _where(node: Node, dtype: int, choice: Facts, a: Facts, b: Facts) -> Bounds:
    return {ONE: range_of(a), ZERO: range_of(b)}.get(range_of(choice)) or hull(range_of(a), range_of(b))


@_bounds("Trilu")
def _trilu(node: Node, dtype: int, x: Facts, diagonal: Facts | None = None) -> Bounds:
    return hull(range_of(x), ZERO)


@_bounds("Pad")
def _pad(node: Node, dtype: int, x: Facts, pads: Facts, fill: Facts | None = None, *axes: Facts) -> Bounds:
    return hull(range_of(x), ZERO if fill is None else range_of(fill))


@_bounds("Scatter", "ScatterElements", "ScatterND")
def _scatter(node: Node, dtype: int, x: Facts, indices: Facts, updates: Facts) -> Bounds | None:
    return hull(range_of(x), range_of(updates)) if node.attrs.get("reduction", "none") == "none" else None


@_bounds("OneHot")
def _one_hot(node: Node, dtype: int, indices: Facts, depth: Facts, values: Facts) -> Bounds:
    return range_of(values)


@_bounds("ConstantOfShape")
def _constant_of_shape(node: Node, dtype: int, target: Facts) -> Bounds | None:
    fill = node.attrs["value"].array().item() if "value" in node.attrs else 0
    return None if math.isnan(fill) else Bounds(fill, fill, False)


@_bounds("Range")
def _range(node: Node, dtype: int, *operands: Facts) -> Bounds | None:
    start, limit, delta = map(range_of, operands)
    is_whole = dtype in INTEGER_RANGES  # floats are added up step by step, and may pass the limit
    if delta.low > 0:
        high = max(limit.high - 1, start.low) if is_whole else _INF
        return Bounds(start.low, high, not (start.is_finite and delta.is_finite))
    return Bounds(min(limit.low + 1, start.high), start.high, False) if is_whole and delta.high < 0 else None


@_bounds("ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape", "Size")
def _index(node: Node, dtype: int, *operands: Facts | None) -> Bounds:
    return Bounds(0, LARGEST_DIM, False)


@_bounds("Cast", "CastLike")
def _cast(node: Node, dtype: int, x: Facts, like: Facts | None = None) -> Bounds | None:
    bounds = range_of(x)
    if dtype == BOOL:
        return verdict(not may_be_zero(bounds) and x.dtype in INTEGER_RANGES, bounds == ZERO, bounds)
    if dtype in FLOAT_TYPES:
        return bounds
    return Bounds(int(bounds.low), int(bounds.high), False) if bounds.is_finite else None


@_bounds(*ELEMENTWISE)
def _elementwise(node: Node, dtype: int, *operands: Facts) -> Bounds | None:
    return ELEMENTWISE[node.op](*map(range_of, operands))


@_bounds("Clip")
def _clip(node: Node, dtype: int, x: Facts, low: Facts | None = None, high: Facts | None = None) -> Bounds:
    bounds = range_of(x)
    largest = LARGEST_FLOAT.get(dtype, _INF)
    # An omitted limit is either none or the largest finite number.
    bounds = extreme(max, bounds, Bounds(-_INF, -largest, False) if low is None else range_of(low))
    return extreme(min, bounds, Bounds(largest, _INF, False) if high is None else range_of(high))


@_bounds("Div")
def _quotient(node: Node, dtype: int, dividend: Facts, divisor: Facts) -> Bounds | None:
    a, b = range_of(dividend), range_of(divisor)
    if dtype in INTEGER_RANGES:
        step = max(b.low, 1)
        return Bounds(min(-(-a.low // step), 0), max(a.high // step, 0), False) if b.low >= 0 else None
    if may_be_zero(b) or not b.is_finite:
        return None
    corners = [x / y for x in a[:2] for y in b[:2]]
    return Bounds(min(corners), max(corners), a.may_be_nan)


@_bounds("Mod")
def _remainder(node: Node, dtype: int, dividend: Facts, divisor: Facts) -> Bounds | None:
    a, b = range_of(dividend), range_of(divisor)
    is_nonnegative = dtype in INTEGER_RANGES and b.low > 0 and (a.low >= 0 or not node.attrs["fmod"])
    return Bounds(0, b.high - (not node.attrs["fmod"]), False) if is_nonnegative else None


@_bounds("Pow")
def _power(node: Node, dtype: int, base: Facts, exponent: Facts) -> Bounds | None:
    is_square = dtype in FLOAT_TYPES and range_of(exponent) == (2, 2, False)
    return Bounds(0, _INF, range_of(base).may_be_nan) if is_square else None


@_bounds("ReduceMax", "ReduceMin")
def _extreme_element(node: Node, dtype: int, x: Facts, axes: Facts | None = None) -> Bounds | None:
    is_filled = x.shape is not None and all(size > 0 for size in x.shape)
    return bounds if is_filled and not (bounds := range_of(x)).may_be_nan else None


@_bounds("CumSum", "ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare")
def _total(node: Node, dtype: int, x: Facts, axes: Facts | None = None) -> Bounds | None:
    bounds = range_of(x)
    if dtype in FLOAT_TYPES:
        is_signed = bounds.low < 0 and node.op in ("CumSum", "ReduceSum", "ReduceMean")
        may_be_nan = bounds.may_be_nan or node.op == "ReduceMean"
        return None if is_signed or node.attrs.get("noop_with_empty_axes") else Bounds(0, _INF, may_be_nan)
    is_count = bounds.low >= 0 and bounds.high <= 1 and node.op in ("CumSum", "ReduceSum")
    return Bounds(0, LARGEST_DIM, False) if is_count else None
