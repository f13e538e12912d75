"""Bounds and inequalities of dims, from the ranges of atoms and a list of dims known not to be negative."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from typing import TypeAlias

from .expression import Dim, Kind, Size, TooComplexError, polynomial
from .samples import ALL_POINTS, Points, points_at_most

Interval: TypeAlias = tuple[float, float]  # whole numbers, or infinite
PROOF_DEPTH = 5
PROOF_STEPS = 60  # a proof that takes more is given up
FACTS_TRIED = 6  # per atom
FACT_DEPTH = 3  # of the chains of facts that a counterexample has to agree with
_ANY: Interval = (-math.inf, math.inf)


class Prover:
    """Answers "is this dim never negative?" with yes only if that is certain."""

    def __init__(self, outer: Prover | None = None) -> None:
        self._ranges: MutableMapping[Dim, Interval] = ChainMap({}, outer._ranges) if outer else {}
        self._facts: MutableMapping[Dim, tuple[Dim, ...]] = ChainMap({}, outer._facts) if outer else {}
        self._intervals: dict[Dim, Interval] = {}
        self._verdicts: dict[Dim, bool] = {}
        self._points: dict[tuple[Dim, int], Points] = {}
        self._steps_left = 0

    def bounds(self, size: Size) -> Interval:
        """Numbers that the dim lies between."""
        if isinstance(size, int):
            return size, size
        if (interval := self._intervals.get(size)) is None:
            interval = self._intervals[size] = self._find_bounds(size)
        return interval

    def at_most(self, a: Size, b: Size) -> bool:
        """Whether `a <= b` is proven."""
        if a is b or self.bounds(a)[1] <= self.bounds(b)[0]:
            return True
        if self._has_only_bounds(a) and self._has_only_bounds(b):
            return False
        if self._has_counterexample(a, b):
            return False
        try:
            gap = b - a
            if isinstance(gap, int):
                return gap >= 0
            if (verdict := self._verdicts.get(gap)) is None:
                self._steps_left = PROOF_STEPS
                verdict = self._verdicts[gap] = self._prove(gap, PROOF_DEPTH)
        except TooComplexError:
            return False
        return verdict

    def _has_counterexample(self, a: Size, b: Size) -> bool:
        points = ALL_POINTS & ~points_at_most(a, b)
        return bool(points and points & self._possible(a, FACT_DEPTH) & self._possible(b, FACT_DEPTH))

    def _possible(self, size: Size, depth: int) -> Points:
        """The sample points that agree with what is known of the dim's atoms, and so many facts further."""
        if isinstance(size, int):
            return ALL_POINTS
        if (points := self._points.get((size, depth))) is None:
            points = ALL_POINTS
            for part in size.atoms if size.kind is Kind.POLYNOMIAL else size.args:
                points &= self._possible(part, depth)
            low, high = self._ranges.get(size, _ANY)
            if low > -math.inf:
                points &= points_at_most(int(low), size)
            if high < math.inf:
                points &= points_at_most(size, int(high))
            for fact in self._facts.get(size, ())[-FACTS_TRIED:] if depth else ():
                points &= points_at_most(0, fact) & self._possible(fact, depth - 1)
            self._points[size, depth] = points
        return points

    def _has_only_bounds(self, size: Size) -> bool:
        """Whether no proof can say more about it than its bounds do, which saves building a difference."""
        return isinstance(size, int) or (size.kind is Kind.SYMBOL and not self._facts.get(size))

    def _find_bounds(self, dim: Dim) -> Interval:
        if dim.kind is Kind.POLYNOMIAL:
            low: float = dim.constant
            high: float = dim.constant
            for monomial, factor in dim.terms:
                interval: Interval = (factor, factor)
                for atom in monomial:
                    interval = _times(interval, self.bounds(atom))
                low, high = _plus(low, interval[0]), _plus(high, interval[1])
            return low, high
        low, high = self._natural_bounds(dim)
        learned_low, learned_high = self._ranges.get(dim, _ANY)
        return max(low, learned_low), min(high, learned_high)

    def _natural_bounds(self, atom: Dim) -> Interval:
        if atom.kind is Kind.SYMBOL:
            return 0, math.inf
        lows, highs = zip(*map(self.bounds, atom.args))
        if atom.kind is Kind.MIN:
            return min(lows), min(highs)
        if atom.kind is Kind.MAX:
            return max(lows), max(highs)
        if atom.kind is Kind.BROADCAST:
            return (max(lows) if min(lows) >= 1 else 0), max(highs)
        if isinstance(divisor := atom.args[1], int):
            low, high = (end if abs(end) == math.inf else end // divisor for end in (lows[0], highs[0]))
            return low, high
        return (0, highs[0]) if min(lows) >= 0 else _ANY

    def _prove(self, gap: Size, depth: int) -> bool:
        low, high = self.bounds(gap)
        if low >= 0:
            return True
        self._steps_left -= 1
        if isinstance(gap, int) or high < 0 or depth == 0 or self._steps_left < 0:
            return False
        if self._has_counterexample(0, gap):
            return False
        return any(all(self._prove(goal, depth - 1) for goal in goals) for goals in self._reductions(gap))

    def _reductions(self, gap: Dim) -> Iterator[list[Size]]:
        """Lists of goals, any one of which proves `gap >= 0` if none of its members is negative."""
        for monomial, factor in gap.terms:
            atom = monomial[0]
            if len(monomial) > 1:
                continue
            for fact in self._facts.get(atom, ())[-FACTS_TRIED:]:
                share = dict(fact.terms).get(monomial, 0)
                if share * factor > 0:
                    yield [gap * abs(share) - fact * abs(factor)]
            if atom.kind is Kind.SYMBOL:
                continue
            rest = gap - atom * factor
            if atom.kind is Kind.FLOOR:
                dividend, divisor = atom.args
                if isinstance(divisor, int):
                    slack = divisor - 1 if factor > 0 else 0
                    # Dims are whole, so it is enough that divisor * gap > -divisor.
                    yield [rest * divisor + (dividend - slack) * factor + divisor - 1]
                continue
            cases = [rest + arg * factor for arg in atom.args]
            acts_as_max = atom.kind is Kind.MAX or (
                atom.kind is Kind.BROADCAST and all(self.bounds(arg)[0] >= 1 for arg in atom.args)
            )
            if (acts_as_max and factor > 0) or (atom.kind is Kind.MIN and factor < 0):
                yield from ([case] for case in cases)
            else:
                yield cases
        yield from self._peel_products(gap)

    def _peel_products(self, gap: Dim) -> Iterator[list[Size]]:
        """`a * b - b` is at least `low(a) * b - b`: put a factor of a positive product at its lower bound."""
        for monomial, factor in gap.terms:
            if len(monomial) > 1 and factor > 0 and all(self.bounds(atom)[0] >= 0 for atom in monomial):
                for index, atom in enumerate(monomial):
                    if low := int(self.bounds(atom)[0]):
                        others = monomial[:index] + monomial[index + 1 :]
                        yield [gap + polynomial({monomial: -factor, others: factor * low})]


def _times(a: Interval, b: Interval) -> Interval:
    if a[0] >= 0 and b[0] >= 0:
        return _corner(a[0], b[0]), _corner(a[1], b[1])
    corners = [_corner(x, y) for x in a for y in b]
    return min(corners), max(corners)


def _corner(x: float, y: float) -> float:
    if not x or not y:
        return 0
    if isinstance(x, int) and isinstance(y, int):
        return x * y
    return math.inf if (x > 0) == (y > 0) else -math.inf


def _plus(x: float, y: float) -> float:
    """A sum in which a huge int never has to become a float."""
    return x if isinstance(x, float) else y if isinstance(y, float) else x + y
