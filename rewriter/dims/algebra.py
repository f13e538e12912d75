"""Floor division, minimum, maximum and broadcast, each brought into a canonical form."""

from __future__ import annotations

import math

from .expression import Dim, Kind, Size, compound, divide_exactly, memoized, polynomial
from .proofs import Prover


class Algebra(Prover):
    """Builds an atom only where no proof finds something simpler."""

    def floor_div(self, a: Size, b: Size) -> Size:
        """`a // b` wherever `b` is not zero."""
        if isinstance(b, int):
            if b == 0:
                raise ZeroDivisionError("a dim is divided by zero")
            if isinstance(a, int):
                return a // b
            return self._floor_div_by_number(a, b) if b > 0 else self.floor_div(-a, -b)
        quotient = divide_exactly(a, b)
        return compound(Kind.FLOOR, a, b) if quotient is None else quotient

    def _floor_div_by_number(self, a: Dim, b: int) -> Size:
        whole, atom = _divided(a, b)
        return whole if atom is None else whole + self._settled(atom)

    def extreme(self, kind: Kind, *sizes: Size) -> Size:
        """The minimum or the maximum."""
        kept: list[Size] = []
        beats = self.at_most if kind is Kind.MIN else lambda a, b: self.at_most(b, a)
        for size in parts_of(kind, *sizes):
            if not any(beats(other, size) for other in kept):
                kept = [*(other for other in kept if not beats(size, other)), size]
        return kept[0] if len(kept) == 1 else self._settled(compound(kind, *kept))

    def broadcast(self, *sizes: Size) -> Size:
        """The one size among these that is not 1, on the inputs where there is only one."""
        kept = [size for size in dict.fromkeys(parts_of(Kind.BROADCAST, *sizes)) if size != 1]
        if len(kept) < 2:
            return kept[0] if kept else 1
        if never_one := [size for size in kept if size == 0 or self.at_most(2, size)]:
            return min(never_one, key=lambda size: 0 if isinstance(size, int) else size.complexity)
        for size in kept.copy():
            if self.at_most(1, size) and any(
                other is not size and self.at_most(size, other) for other in kept
            ):
                kept.remove(size)
        return kept[0] if len(kept) == 1 else self._settled(compound(Kind.BROADCAST, *kept))

    def _settled(self, atom: Dim) -> Size:
        low, high = self.bounds(atom)
        return int(low) if low == high else atom


@memoized
def _divided(a: Size, b: int) -> tuple[Size, Dim | None]:
    """`a // b`, for a positive `b`, as a polynomial plus at most one floor division."""
    if isinstance(a, int):
        return a // b, None
    whole = _each_divided(a, b)
    rest = a - whole * b
    if isinstance(rest, int):
        return whole, None
    if (simpler := _simpler_division(rest, b)) is None:
        return whole, compound(Kind.FLOOR, rest, b)
    more, atom = _divided(*simpler)
    return whole + more, atom


def _each_divided(a: Dim, b: int) -> Size:
    return polynomial({monomial: factor // b for monomial, factor in (*a.terms, ((), a.constant))})


def _simpler_division(a: Dim, b: int) -> tuple[Size, int] | None:
    if (common := math.gcd(b, *(factor for _, factor in a.terms))) > 1:
        return _each_divided(a, common), b // common
    for (atom, *others), factor in a.terms:
        if (
            atom.kind is Kind.FLOOR
            and factor == 1
            and not others
            and isinstance(divisor := atom.args[1], int)
        ):
            # (x // c + y) // b == (x + c * y) // (c * b), which keeps a deep network's dims short.
            return atom.args[0] + (a - atom) * divisor, divisor * b
    return None


def parts_of(kind: Kind, *sizes: Size) -> list[Size]:
    """The sizes, with each atom of this kind replaced by its arguments."""
    return [
        part
        for size in sizes
        for part in (size.args if isinstance(size, Dim) and size.kind is kind else [size])
    ]
