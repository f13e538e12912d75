"""Arithmetic on polynomials with whole factors, each given as a mapping from monomial to factor."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Protocol, TypeAlias, TypeVar


class Ordered(Protocol):
    order: tuple[str, int]  # differs between any two atoms, and is the same in every run


Atom = TypeVar("Atom", bound=Ordered)
# A monomial lists its atoms in order, each as often as its power says. The constant's monomial is empty.
Factors: TypeAlias = Mapping[tuple[Atom, ...], int]

order_of = operator.attrgetter("order")


def added(a: Factors[Atom], b: Factors[Atom]) -> Factors[Atom]:
    total = dict(a)
    for monomial, factor in b.items():
        total[monomial] = total.get(monomial, 0) + factor
    return total


def multiplied(a: Factors[Atom], b: Factors[Atom]) -> Factors[Atom]:
    total: dict[tuple[Atom, ...], int] = {}
    for left, factor in a.items():
        for right, other_factor in b.items():
            monomial = tuple(sorted(left + right, key=order_of)) if left and right else left or right
            total[monomial] = total.get(monomial, 0) + factor * other_factor
    return total


def divided(a: Factors[Atom], b: Factors[Atom]) -> Factors[Atom] | None:
    """Long division by a polynomial that is not zero. None if a remainder or a fraction is left."""
    head = max((monomial for monomial in b if b[monomial]), key=_degree_first)
    quotient = {}
    while left := [monomial for monomial in a if a[monomial]]:
        leading = max(left, key=_degree_first)
        factor, remainder = divmod(a[leading], b[head])
        atoms = list(leading)
        for atom in head:
            if atom not in atoms:
                return None
            atoms.remove(atom)
        if remainder:
            return None
        quotient[tuple(atoms)] = factor
        a = added(a, multiplied(b, {tuple(atoms): -factor}))
    return quotient


def _degree_first(monomial: tuple[Atom, ...]) -> tuple[int, list[tuple[str, int]]]:
    """An order of monomials that multiplying keeps, so that each step of a division lowers the leading one."""
    return len(monomial), [atom.order for atom in monomial]
