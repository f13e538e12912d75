"""What the elementwise operators make of their operands' bounds, if nothing rounds or wraps."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from ..graph.facts import Bounds
from .joining import hull

ZERO, ONE = Bounds(0, 0, False), Bounds(1, 1, False)
_INF = math.inf
_SLACK = 2**-10  # runtimes approximate Tanh and its kin, and may overshoot by a little


def may_be_zero(x: Bounds) -> bool:
    return x.low <= 0 <= x.high


def _may_be_infinite(x: Bounds) -> bool:
    return x.low == -_INF or x.high == _INF


def verdict(holds: bool, fails: bool, *operands: Bounds) -> Bounds | None:
    """Of a comparison, which NaN makes false."""
    return ONE if holds and not any(x.may_be_nan for x in operands) else ZERO if fails else None


def _negated(x: Bounds) -> Bounds:
    return Bounds(-x.high, -x.low, x.may_be_nan)


def _sum(a: Bounds, b: Bounds) -> Bounds:
    cancels = (a.high == _INF and b.low == -_INF) or (a.low == -_INF and b.high == _INF)
    return Bounds(a.low + b.low, a.high + b.high, a.may_be_nan or b.may_be_nan or cancels)


def _product(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y if x and y else 0 for x in a[:2] for y in b[:2]]
    is_undefined = any(may_be_zero(x) and _may_be_infinite(y) for x, y in ((a, b), (b, a)))
    return Bounds(min(corners), max(corners), a.may_be_nan or b.may_be_nan or is_undefined)


def _absolute(x: Bounds) -> Bounds:
    return Bounds(max(x.low, -x.high, 0), max(x.high, -x.low), x.may_be_nan)


def extreme(pick: Callable[[float, float], float], a: Bounds, b: Bounds) -> Bounds:
    """A runtime may answer NaN with the other operand."""
    result = Bounds(pick(a.low, b.low), pick(a.high, b.high), False)
    others = [y._replace(may_be_nan=True) for x, y in ((a, b), (b, a)) if x.may_be_nan]
    return hull(result, *others)


def _whole(rounding: Callable[[float], int], x: Bounds) -> Bounds:
    low, high = (end if math.isinf(end) else rounding(end) for end in x[:2])
    return Bounds(low, high, x.may_be_nan)


def _less(a: Bounds, b: Bounds) -> Bounds | None:
    return verdict(a.high < b.low, a.low >= b.high, a, b)


def _less_or_equal(a: Bounds, b: Bounds) -> Bounds | None:
    return verdict(a.high <= b.low, a.low > b.high, a, b)


ELEMENTWISE: dict[str, Callable[..., Bounds | None]] = {
    "Abs": _absolute,
    "Add": _sum,
    "And": functools.partial(extreme, min),
    "Ceil": functools.partial(_whole, math.ceil),
    "Cos": lambda x: Bounds(-1 - _SLACK, 1 + _SLACK, not x.is_finite),
    "Equal": lambda a, b: verdict(a.low == a.high == b.low == b.high, a.high < b.low or b.high < a.low, a, b),
    "Erf": lambda x: Bounds(-1 - _SLACK, 1 + _SLACK, x.may_be_nan),
    "Exp": lambda x: Bounds(0, 1 + _SLACK if x.high <= 0 else _INF, x.may_be_nan),
    "Floor": functools.partial(_whole, math.floor),
    "Greater": lambda a, b: _less(b, a),
    "GreaterOrEqual": lambda a, b: _less_or_equal(b, a),
    "HardSigmoid": lambda x: Bounds(0, 1, not x.is_finite),
    "IsInf": lambda x: None if _may_be_infinite(x) else ZERO,
    "IsNaN": lambda x: None if x.may_be_nan else ZERO,
    "Less": _less,
    "LessOrEqual": _less_or_equal,
    "Max": lambda *ranges: functools.reduce(functools.partial(extreme, max), ranges),
    "Min": lambda *ranges: functools.reduce(functools.partial(extreme, min), ranges),
    "Mul": _product,
    "Neg": _negated,
    "Not": lambda x: _sum(ONE, _negated(x)),
    "Or": functools.partial(extreme, max),
    "Relu": lambda x: extreme(max, x, ZERO),
    "Round": functools.partial(_whole, round),
    "Sigmoid": lambda x: Bounds(0, 1 + _SLACK, x.may_be_nan),
    "Sign": lambda x: Bounds(-1 if x.low < 0 or x.may_be_nan else 0, 1, x.may_be_nan),
    "Sin": lambda x: Bounds(-1 - _SLACK, 1 + _SLACK, not x.is_finite),
    "Softmax": lambda x: Bounds(0, 1 + _SLACK, not x.is_finite),
    "Softplus": lambda x: Bounds(0, _INF, x.may_be_nan),
    "Sqrt": lambda x: Bounds(0, max(x.high, 1) * (1 + _SLACK), x.may_be_nan or x.low < 0),
    "Sub": lambda a, b: _sum(a, _negated(b)),
    "Tanh": lambda x: Bounds(-1 - _SLACK, 1 + _SLACK, x.may_be_nan),
}
