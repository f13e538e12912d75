"""The values of dims at a few fixed points. One that contradicts a claim saves the search for a proof."""

from __future__ import annotations

import hashlib
import itertools
import operator
import struct
from collections.abc import Callable, Iterable
from typing import TypeAlias

from .expression import Kind, Size, memoized

Points: TypeAlias = int  # a set of points, one bit each

# At each point, all symbols lie below one of these. Most false claims fail where dims are 0 or 1.
_LIMITS = (
    2,
    2,
    2,
    2,
    2,
    2,
    3,
    3,
    3,
    3,
    3,
    3,
    4,
    4,
    4,
    6,
    6,
    10,
    10,
    30,
    30,
    100,
    100,
    300,
    300,
    1000,
    5000,
    10**5,
)
_BITS = [1 << index for index in range(len(_LIMITS))]
ALL_POINTS: Points = sum(_BITS)


@memoized
def points_at_most(a: Size, b: Size) -> Points:
    """Where `a <= b`."""
    return sum(itertools.compress(_BITS, map(operator.le, _values(a), _values(b))))


@memoized
def _values(size: Size) -> tuple[int, ...]:
    if isinstance(size, int):
        return (size,) * len(_LIMITS)
    if size.kind is Kind.SYMBOL:
        noise = hashlib.shake_128(ascii(size.name).encode()).digest(4 * len(_LIMITS))
        return tuple(map(operator.mod, struct.unpack(f"<{len(_LIMITS)}I", noise), _LIMITS))
    if size.kind is not Kind.POLYNOMIAL:
        return tuple(map(_FUNCTIONS[size.kind], *map(_values, size.args)))
    total: Iterable[int] = _values(size.constant)
    for monomial, factor in size.terms:
        term: Iterable[int] = _values(factor)
        for atom in monomial:
            term = map(operator.mul, term, _values(atom))
        total = map(operator.add, total, term)
    return tuple(total)


# Where a division or a broadcast would fail, any value within the prover's bounds will do.
_FUNCTIONS: dict[Kind, Callable[..., int]] = {
    Kind.FLOOR: lambda a, b: a // b if b else 0,
    Kind.MIN: min,
    Kind.MAX: max,
    Kind.BROADCAST: lambda *sizes: max(sizes) if min(sizes) > 0 else min(sizes),
}
