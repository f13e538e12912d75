"""Arithmetic on polynomials with whole factors, each given as a mapping from monomial to factor."""

from __future__ import annotations

import math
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
    """`a / b` for a `b` that is not zero. None if a remainder or a fraction is left. No factor may be 0."""
    if len(b) == 1:
        return _divided_by_term(a, *next(iter(b.items())))
    # A shape's size over one of its dims is mostly a single term, or has none of that dim's atoms. Either way,
    # the quotient shows in the terms that come from the divisor's first one.
    first, head = (min(x, key=lambda monomial: (len(monomial), *map(order_of, monomial))) for x in (a, b))
    own = {atom for monomial in b for atom in monomial}
    from_head = {monomial: a[monomial] for monomial in a if tuple(x for x in monomial if x in own) == head}
    for part in ({first: a[first]}, from_head):
        if (quotient := _divided_by_term(part, head, b[head])) and multiplied(quotient, b) == a:
            return quotient
    # Most that are left do not divide, which one large value for each atom shows.
    atoms = sorted({atom for monomial in (*a, *b) for atom in monomial}, key=order_of)
    point = {atom: (2 * index + 3) ** 19 for index, atom in enumerate(atoms)}
    dividend, divisor = (
        sum(factor * math.prod(map(point.__getitem__, monomial)) for monomial, factor in factors.items())
        for factors in (a, b)
    )
    return None if divisor and dividend % divisor else _divided_by_sympy(a, b, atoms)


def _divided_by_term(a: Factors[Atom], divisor: tuple[Atom, ...], number: int) -> Factors[Atom] | None:
    quotient = {}
    for monomial, factor in a.items():
        atoms = list(monomial)
        for atom in divisor:
            if atom not in atoms:
                return None
            atoms.remove(atom)
        if factor % number:
            return None
        quotient[tuple(atoms)] = factor // number
    return quotient


def _divided_by_sympy(a: Factors[Atom], b: Factors[Atom], atoms: list[Atom]) -> Factors[Atom] | None:
    from sympy import ZZ, ring  # which takes longer than optimizing most models

    polynomials, *_ = ring([f"x{index}" for index in range(len(atoms))], ZZ)
    dividend, divisor = (
        polynomials({tuple(map(monomial.count, atoms)): factor for monomial, factor in factors.items()})
        for factors in (a, b)
    )
    quotient, remainder = dividend.div(divisor)
    if remainder:
        return None
    return {
        tuple(atom for atom, power in zip(atoms, powers) for _ in range(power)): int(factor)
        for powers, factor in quotient.items()
    }
