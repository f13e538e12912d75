"""Dims that pass through floats, followed only as long as no step can round."""

from __future__ import annotations

import math
from collections.abc import Sequence

from onnx import TensorProto

from ...dims import Size, ceil_div, floor_div, known
from ...graph.facts import FLOAT, Facts, Fractions

_LARGEST_NUMERATOR: dict[int, float] = {TensorProto.FLOAT16: 2**11, FLOAT: 2**24, TensorProto.DOUBLE: 2**53}
_LARGEST_DENOMINATOR = 2**10


def exact_floats(op: str, dtype: int, operands: Sequence[Facts]) -> Fractions | None:
    """The elements of a float result, if the operands' are known and the type holds them exactly."""
    if dtype not in _LARGEST_NUMERATOR or not any(x.fractions or x.contents for x in operands):
        return None
    parts = [part for x in operands if (part := _fractions(x)) is not None]
    if len(parts) < len(operands) or all(x.constant is not None for x in operands):
        return None
    result = _unary(op, *parts) if len(parts) == 1 else _binary(op, *parts) if len(parts) == 2 else None
    return result if result is not None and _is_exact(result, dtype) else None


def truncated(x: Fractions) -> list[Size | None]:
    """What a Cast to an integer type gives."""
    numerators, scale = x
    return [floor_div(n, scale) if n >= 0 or scale == 1 else None for n in numerators]


def _fractions(x: Facts) -> Fractions | None:
    if x.contents is not None:
        whole = tuple(item for item in x.contents if item is not None)
        return Fractions(whole, 1) if len(whole) == len(x.contents) else None
    if x.constant is not None and x.size == 1 and x.range.is_finite:
        numerator, denominator = x.range.low.as_integer_ratio()
        is_short = abs(numerator) <= 2**53 and denominator <= _LARGEST_DENOMINATOR
        return Fractions((numerator,), denominator) if is_short else None
    return x.fractions


def _unary(op: str, x: Fractions) -> Fractions | None:
    if op in ("Floor", "Ceil"):
        divide = floor_div if op == "Floor" else ceil_div
        return Fractions(tuple(divide(n, x.denominator) for n in x.numerators), 1)
    return x if op == "Cast" else None


def _binary(op: str, a: Fractions, b: Fractions) -> Fractions | None:
    if len(a.numerators) != 1 and len(b.numerators) != 1:
        return None
    pairs = [(x, y) for x in a.numerators for y in b.numerators]
    if op == "Mul":
        return Fractions(tuple(x * y for x, y in pairs), a.denominator * b.denominator)
    if op in ("Add", "Sub"):
        sign = 1 if op == "Add" else -1
        numerators = tuple(x * b.denominator + y * sign * a.denominator for x, y in pairs)
        return Fractions(numerators, a.denominator * b.denominator)
    divisor = b.numerators[0] if op == "Div" and len(b.numerators) == 1 else None
    if isinstance(divisor, int) and divisor > 0 and divisor.bit_count() == 1:
        return Fractions(tuple(x * b.denominator for x in a.numerators), a.denominator * divisor)
    return None


def _is_exact(x: Fractions, dtype: int) -> bool:
    def fits(numerator: Size) -> bool:
        most = max(map(abs, known().bounds(numerator)))
        if most == math.inf and dtype == TensorProto.DOUBLE and not isinstance(numerator, int):
            return numerator.largest_factor <= _LARGEST_DENOMINATOR  # dims are taken to stay far below 2**53
        return most <= _LARGEST_NUMERATOR[dtype]

    return x.denominator <= _LARGEST_DENOMINATOR and all(map(fits, x.numerators))
