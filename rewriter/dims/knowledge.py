"""What a successful run, or the caller, says about dims: equalities, ranges and inequalities."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import ChainMap
from collections.abc import Iterator, MutableMapping

from .algebra import Algebra, parts_of
from .expression import (
    ACTIVE_KNOWLEDGE,
    Dim,
    Kind,
    Size,
    TooComplexError,
    compound,
    divide_exactly,
    symbol,
)
from .names import as_named

_VERSIONS = itertools.count(1)


class ContradictionError(Exception):
    """What was to be learned cannot hold."""


class Knowledge(Algebra):
    """The facts of one graph. A subgraph starts from its outer graph's, and what it learns stays inside."""

    def __init__(self, outer: Knowledge | None = None) -> None:
        super().__init__(outer)
        self._equal: MutableMapping[Dim, Size] = ChainMap({}, outer._equal) if outer else {}
        # What the model calls its inputs' dims. Several may have one name and still differ.
        self.names: MutableMapping[Dim, str] = ChainMap({}, outer.names) if outer else {}
        self.has_pins = False  # the caller has fixed dims, and wants to see the sizes that follow
        self._resolved: dict[Dim, Size] = {}
        self._settled_shapes: set[tuple[Size | None, ...]] = set()
        self.is_learning: bool = outer.is_learning if outer else True
        self._numbers: Iterator[int] = outer._numbers if outer else itertools.count(1)
        self.born: set[Dim] = set()  # the symbols that were born in this graph
        # Unique to this state, and new whenever dims that were derived earlier may now be said more simply.
        self.version = next(_VERSIONS)
        self.narrowings = 0  # how often the range of an atom has shrunk

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Make this the knowledge that comparisons of dims use."""
        token = ACTIVE_KNOWLEDGE.set(self)
        try:
            yield
        finally:
            ACTIVE_KNOWLEDGE.reset(token)

    def resolve(self, size: Size) -> Size:
        """The dim in its canonical form under all that is known now."""
        if isinstance(size, int):
            return size
        if (resolved := self._resolved.get(size)) is None:
            resolved = self._resolved[size] = size  # ends the recursion of `h == 32 * (h // 32)`
            with contextlib.suppress(TooComplexError):
                resolved = self._resolved[size] = self._rebuild(size)
        return resolved

    def is_resolved(self, sizes: tuple[Size | None, ...]) -> bool:
        """Whether all are in their canonical form."""
        if sizes not in self._settled_shapes:
            for size in sizes:
                if type(size) is Dim and self.resolve(size) is not size:
                    return False
            self._settled_shapes.add(sizes)
        return True

    def _rebuild(self, dim: Dim) -> Size:
        if dim.kind is Kind.POLYNOMIAL:
            if all(self.resolve(atom) is atom for atom in dim.atoms):
                return dim
            return dim.with_atoms(self.resolve)
        if (equal := self._equal.get(dim)) is not None:
            return self.resolve(equal)
        if dim.kind is Kind.SYMBOL:
            return dim
        args = list(map(self.resolve, dim.args))
        if dim.kind is Kind.FLOOR:
            rebuilt = dim if args[1] == 0 else self.floor_div(*args)
        elif dim.kind is Kind.BROADCAST:
            rebuilt = self.broadcast(*args)
        else:
            rebuilt = self.extreme(dim.kind, *args)
        return self.resolve(rebuilt)

    def new_symbol(self, low: Size = 0, high: Size | None = None) -> Dim:
        """A dim that is born inside the graph, and lies between these."""
        new = symbol(f"_{next(self._numbers)}", inner=True)
        self.born.add(new)
        if low != 0 or high is not None:
            self._ranges[new] = (
                max(self.bounds(low)[0], 0),
                math.inf if high is None else self.bounds(high)[1],
            )
            gaps = [new - low if isinstance(low, Dim) else 0, high - new if isinstance(high, Dim) else 0]
            self._facts[new] = tuple(gap for gap in gaps if isinstance(gap, Dim))
        return new

    def upper_limits(self, atom: Dim) -> list[Size]:
        """The dims that the atom was stated not to exceed."""
        return [gap + atom for gap in self._facts.get(atom, ()) if ((atom,), -1) in gap.terms]

    def rename(self, new: Dim, old: Size) -> None:
        """Say that a symbol that was just born is a dim that was there before."""
        if not _mentions(self.resolve(old), new):
            self._equal[new] = old
            self._resolved.pop(new, None)
            self._settled_shapes.clear()

    def learn_at_most(self, a: Size, b: Size) -> None:
        """Take `a <= b` as true from now on."""
        a, b = self.resolve(a), self.resolve(b)
        if self.at_most(a, b):
            return
        gap = b - a
        if isinstance(gap, int) or self.at_most(b + 1, a):
            raise ContradictionError(f"{a} is more than {b}")
        if not self.is_learning:
            return
        (monomial, factor), *other_terms = gap.terms
        if not other_terms and len(monomial) == 1:
            self._narrow(monomial[0], factor, gap.constant)
        elif not other_terms and factor > 0 > gap.constant and all(self.bounds(x)[0] >= 0 for x in monomial):
            for atom in monomial:  # a positive product has no zero in it
                self.learn_at_most(1, atom)
        elif gap not in self._facts.get(monomial[0], ()):
            for atom in gap.atoms:
                self._facts[atom] = (*self._facts.get(atom, ()), gap)
            self._changed()

    def _narrow(self, atom: Dim, factor: int, constant: int) -> None:
        """Learn `factor * atom + constant >= 0`, and what follows for the atom's own arguments."""
        low, high = self.bounds(atom)
        limit = -(constant // factor) if factor > 0 else constant // -factor
        low, high = (max(low, limit), high) if factor > 0 else (low, min(high, limit))
        self._ranges[atom] = (low, high)
        self._intervals.clear()
        self.narrowings += 1
        self._changed()
        if low == high:
            self._substitute(atom, limit)
        else:
            self._bound_arguments(atom, limit, from_below=factor > 0)

    def _bound_arguments(self, atom: Dim, limit: Size, from_below: bool) -> None:
        if atom.kind is Kind.FLOOR and isinstance(divisor := atom.args[1], int):
            if from_below:
                self.learn_at_most(limit * divisor, atom.args[0])
            else:
                self.learn_at_most(atom.args[0], limit * divisor + divisor - 1)
        elif atom.kind is Kind.MIN and from_below:
            for arg in atom.args:
                self.learn_at_most(limit, arg)
        elif atom.kind is Kind.MAX and not from_below:
            for arg in atom.args:
                self.learn_at_most(arg, limit)
        elif atom.kind is Kind.BROADCAST and from_below and self.at_most(1, limit):
            for arg in atom.args:
                self.learn_at_most(1, arg)

    def learn_equal(self, a: Size, b: Size) -> None:
        """Take `a == b` as true from now on."""
        if a == b or (a := self.resolve(a)) == (b := self.resolve(b)):
            return
        gap = b - a
        if isinstance(gap, int) or self.at_most(a + 1, b) or self.at_most(b + 1, a):
            raise ContradictionError(f"{a} is not {b}")
        gap = self._without_nonzero_factors(gap)
        if isinstance(gap, int) or gap.constant % math.gcd(*(factor for _, factor in gap.terms)):
            raise ContradictionError(f"{a} is not {b}")
        if not self.is_learning:
            return
        if solution := self._solve(gap):
            self._substitute(*solution)
        else:
            self.learn_at_most(0, gap)
            self.learn_at_most(gap, 0)

    def learn_broadcast(self, a: Size, b: Size) -> None:
        """Take as true that the two broadcast. Parts that read the same by the model's names are then equal.

        A 1 for only one of them would broadcast too, but here the model shows that it means one size.
        """
        for x, y in itertools.product(parts_of(Kind.BROADCAST, a), parts_of(Kind.BROADCAST, b)):
            are_two = isinstance(x, Dim) and isinstance(y, Dim) and x is not y
            if are_two and as_named(x, self.names) == as_named(y, self.names):
                self.learn_equal(x, y)

    def _without_nonzero_factors(self, gap: Dim) -> Size:
        """`2 * n * a == 2 * n * b` says `a == b` only if `n` cannot be zero."""
        reduced: Size = gap
        common: Size = math.gcd(gap.constant, *(factor for _, factor in gap.terms))
        for divisor in (common, *gap.terms[0][0]):
            if self.bounds(divisor)[0] >= 1 and (quotient := divide_exactly(reduced, divisor)) is not None:
                reduced = quotient
        return reduced

    def _solve(self, gap: Dim) -> tuple[Dim, Size] | None:
        """The atom that is best replaced to make `gap` zero, and its replacement."""
        solutions = []
        for (atom, *others), factor in gap.terms:
            if others or abs(factor) != 1:
                continue
            value = (atom * factor - gap) * factor
            if isinstance(value, int):
                return atom, value
            if _mentions(value, atom) or (value.is_inner and not atom.is_inner):
                continue
            if atom.kind is not Kind.FLOOR:
                has_minus = value.constant < 0 or any(share < 0 for _, share in value.terms)
                is_nameless = self.names.get(atom) != atom.name
                rank = (atom.is_inner, atom.complexity, not has_minus, is_nameless, len(atom.name), atom.name)
                solutions.append((rank, atom, value))
        if solutions:
            return max(solutions, key=lambda solution: solution[0])[1:]
        return self._solve_divisibility(gap)

    def _solve_divisibility(self, gap: Dim) -> tuple[Dim, Size] | None:
        """`h % 32 == 0` replaces `h` by `32 * (h // 32)`, whose quotient then acts as a symbol."""
        for atom in gap.atoms:
            if atom.kind is not Kind.FLOOR:
                continue
            dividend, divisor = atom.args
            if isinstance(divisor, int) and isinstance(dividend, Dim) and len(dividend.atoms) == 1:
                base = dividend.atoms[0]
                for signed_gap in (gap, -gap):
                    offset = base - atom * divisor - signed_gap
                    if isinstance(offset, int):
                        self._equal[atom] = atom
                        return base, atom * divisor + offset
        return None

    def _substitute(self, atom: Dim, value: Size) -> None:
        low, high = self.bounds(atom)
        facts = self._facts.get(atom, ())
        self._equal[atom] = value
        if atom in self.names and isinstance(value, Dim) and value.kind is Kind.SYMBOL:
            self.names.setdefault(value, self.names[atom])
        if atom.kind is Kind.BROADCAST and value in atom.args and len(atom.args) > 2:
            # Then each other argument is 1 or that value, also where it meets the value alone.
            self._equal.update({compound(atom.kind, value, arg): value for arg in atom.args if arg != value})
        self._changed()
        # What was known of the atom now holds for its replacement.
        if low > -math.inf:
            self.learn_at_most(int(low), value)
        if high < math.inf:
            self.learn_at_most(value, int(high))
        for fact in facts:
            self.learn_at_most(0, fact)
        self._bound_arguments(atom, value, from_below=True)
        self._bound_arguments(atom, value, from_below=False)
        if atom.kind is Kind.BROADCAST:
            self.learn_broadcast(atom, value)

    def _changed(self) -> None:
        self.version = next(_VERSIONS)
        self._verdicts.clear()
        self._points.clear()
        self._resolved.clear()
        self._settled_shapes.clear()


def _mentions(size: Size, atom: Dim) -> bool:
    if isinstance(size, int) or not atom.symbols <= size.symbols:
        return False
    return any(other is atom or any(_mentions(arg, atom) for arg in other.args) for other in size.atoms)


def known() -> Knowledge:
    """The knowledge of the graph that is being worked on."""
    return ACTIVE_KNOWLEDGE.get()  # type: ignore[return-value]
