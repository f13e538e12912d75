"""Dims as polynomials over atoms, each of which exists once.

An atom is a symbol, or a floor division, minimum, maximum or broadcast of dims.
"""

from __future__ import annotations

import enum
import functools
import operator
import weakref
from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from typing import Protocol, TypeAlias

from .terms import Factors, added, divided, multiplied, order_of

MAX_COMPLEXITY = 120  # atoms and terms in one dim, counted through nesting
MAX_ARGUMENTS = 6  # of a minimum, maximum or broadcast, whose simplification compares them in pairs
MAX_COEFFICIENT = 1 << 64

memoized = functools.lru_cache(maxsize=1 << 14)


class Context(Protocol):
    """Answers what a dim cannot tell from its own terms."""

    def at_most(self, a: Size, b: Size) -> bool: ...

    def floor_div(self, a: Size, b: Size) -> Size: ...


ACTIVE_KNOWLEDGE: ContextVar[Context] = ContextVar("knowledge")


class TooComplexError(Exception):
    """A dim grew past the limit. Whoever asked should treat it as unknown."""


class UnknownTruthError(TooComplexError):
    """A dim stands where Python wants true or false, and may be 0 or not."""


class Kind(enum.Enum):
    POLYNOMIAL = "polynomial"
    SYMBOL = "symbol"
    FLOOR = "floor"
    MIN = "Min"
    MAX = "Max"
    BROADCAST = "broadcast"


class Dim:
    """An integer that is known only at run time. A dim that is a plain number is an `int`, never a `Dim`.

    Comparisons are proofs: `a <= b` is true only if it holds on every input, so both it and `a > b` may be
    false. Equal dims are one object, and `a != b` says only that they are not proven equal.
    """

    __slots__ = (
        "__weakref__",
        "args",
        "complexity",
        "constant",
        "is_inner",
        "kind",
        "name",
        "order",
        "symbols",
        "terms",
    )
    __array_ufunc__ = None  # numpy scalars defer to our operators
    kind: Kind
    name: str  # of an atom
    order: tuple[str, int]  # of an atom among all others
    args: tuple[Size, ...]  # of an atom that is not a symbol
    terms: tuple[tuple[tuple[Dim, ...], int], ...]  # monomials and their factors
    constant: int
    symbols: frozenset[Dim]
    is_inner: bool  # involves a symbol that was born inside the graph and is no input's dim
    complexity: int

    def __add__(self, other: Size) -> Size:
        return self if other == 0 else _add(self, other)

    def __mul__(self, other: Size) -> Size:
        return self if other == 1 else _multiply(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return _multiply(self, -1)

    def __sub__(self, other: Size) -> Size:
        return 0 if other is self else self + -other

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return ACTIVE_KNOWLEDGE.get().floor_div(self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return ACTIVE_KNOWLEDGE.get().floor_div(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: int) -> Size:
        return other - other // self * self

    def __ge__(self, other: Size) -> bool:
        return ACTIVE_KNOWLEDGE.get().at_most(other, self)

    def __le__(self, other: Size) -> bool:
        return ACTIVE_KNOWLEDGE.get().at_most(self, other)

    def __gt__(self, other: Size) -> bool:
        return ACTIVE_KNOWLEDGE.get().at_most(other + 1, self)

    def __lt__(self, other: Size) -> bool:
        return ACTIVE_KNOWLEDGE.get().at_most(self, other - 1)

    def __bool__(self) -> bool:
        if self > 0 or self < 0:
            return True
        raise UnknownTruthError(f"the dim {self} may be 0 or not: ask `dim > 0` for a proof, or `is None`")

    def __repr__(self) -> str:
        if self.kind is not Kind.POLYNOMIAL:
            return _text_of_atom(self)
        parts = []
        for monomial, factor in sorted(self.terms, key=lambda term: term[1] < 0):
            number = [] if abs(factor) == 1 else [abs(factor)]
            parts.append((factor, "*".join(map(str, [*number, *monomial]))))
        if self.constant:
            parts.append((self.constant, str(abs(self.constant))))
        text = "".join(f" {'-' if sign < 0 else '+'} {part}" for sign, part in parts)
        return text[3:] if parts[0][0] > 0 else f"-{text[3:]}"

    @property
    def largest_factor(self) -> int:
        """The largest magnitude among the terms' factors and the constant."""
        return max(abs(self.constant), *(abs(factor) for _, factor in self.terms))

    @property
    def atoms(self) -> list[Dim]:
        """The atoms of the terms, without those nested in other atoms."""
        return list(dict.fromkeys(atom for monomial, _ in self.terms for atom in monomial))

    def with_atoms(self, change: Callable[[Dim], Size]) -> Size:
        """The polynomial with other dims in the place of its atoms."""
        terms = (product(map(change, monomial)) * factor for monomial, factor in self.terms)
        return sum(terms, self.constant)


Size: TypeAlias = int | Dim

_interned: weakref.WeakValueDictionary[Hashable, Dim] = weakref.WeakValueDictionary()


@memoized
def symbol(name: str, inner: bool = False) -> Dim:
    """The non-negative dim of this name."""
    return _atom(Kind.SYMBOL, name, (), inner)


@memoized
def compound(kind: Kind, *args: Size) -> Dim:
    """An atom over other dims, as given: `functions` simplifies before it asks for one."""
    if kind is not Kind.FLOOR:
        args = tuple(sorted(args, key=_sort_key))
    inner = any(isinstance(a, Dim) and a.is_inner for a in args)
    return _atom(kind, f"{kind.value}({','.join(map(_sort_key, args))})", args, inner)


def _sort_key(size: Size) -> str:
    """Text that tells dims apart and orders them the same way in every run."""
    if isinstance(size, int):
        return str(size)
    terms = (f"{factor}*{'*'.join(map(_quoted, monomial))}" for monomial, factor in size.terms)
    return f"{'+'.join(terms)}+{size.constant}"


def _quoted(atom: Dim) -> str:
    """Keeps a model's dim name, which may be any text, apart from the names that we compose."""
    return atom.name if atom.args else f"{'?' * atom.is_inner}{atom.name!r}"


def _text_of_atom(atom: Dim) -> str:
    """In sympy's spelling."""
    if atom.kind is Kind.SYMBOL:
        return atom.name
    texts = list(map(str, atom.args))
    if atom.kind is Kind.FLOOR:
        dividend, divisor = (text if text.isidentifier() or text.isdigit() else f"({text})" for text in texts)
        return f"floor({dividend}/{divisor})"
    listed = ", ".join(texts)
    # Broadcasting is not Max: 0 beside 1 gives 0.
    return (
        f"Max({listed})*Min(1, {listed})" if atom.kind is Kind.BROADCAST else f"{atom.kind.value}({listed})"
    )


def _atom(kind: Kind, name: str, args: tuple[Size, ...], inner: bool) -> Dim:
    nested = [a for a in args if isinstance(a, Dim)]
    dim = Dim()
    dim.kind, dim.name, dim.order, dim.args = kind, name, (name, 2 if args else inner), args
    dim.terms, dim.constant = (((dim,), 1),), 0
    dim.symbols = frozenset().union(*(a.symbols for a in nested)) if args else frozenset([dim])
    dim.is_inner, dim.complexity = inner, 1 + sum(a.complexity for a in nested)
    if dim.complexity > MAX_COMPLEXITY or len(args) > MAX_ARGUMENTS:
        raise TooComplexError
    return _interned.setdefault(dim.order, dim)


def _factors(size: Size) -> Factors[Dim]:
    factors, constant = (
        (dict(size.terms), size.constant) if isinstance(size, Dim) else ({}, operator.index(size))
    )
    if constant:
        factors[()] = constant
    return factors


def polynomial(factors: Factors[Dim]) -> Size:
    """The sum of the monomials, each times its factor."""
    constant = factors.get((), 0)
    terms = [term for term in factors.items() if term[0] and term[1]]
    if not terms:
        return constant
    if len(terms) > 1:
        terms.sort(key=lambda term: list(map(order_of, term[0])))
    elif not constant and terms[0][1] == len(terms[0][0]) == 1:
        return terms[0][0][0]
    if (dim := _interned.get(key := (tuple(terms), constant))) is not None:
        return dim
    dim = Dim()
    dim.kind, dim.name, dim.args = Kind.POLYNOMIAL, "", ()
    dim.terms, dim.constant = key
    atoms = [atom for monomial, _ in terms for atom in monomial]
    dim.complexity = len(terms) + sum([atom.complexity for atom in atoms])
    if dim.complexity > MAX_COMPLEXITY or max([abs(factor) for _, factor in terms]) > MAX_COEFFICIENT:
        raise TooComplexError
    dim.symbols = frozenset().union(*[atom.symbols for atom in atoms])
    dim.is_inner = True in [atom.is_inner for atom in atoms]
    return _interned.setdefault(key, dim)


@memoized
def _add(a: Dim, b: Size) -> Size:
    return polynomial(added(_factors(a), _factors(b)))


@memoized
def _multiply(a: Dim, b: Size) -> Size:
    return polynomial(multiplied(_factors(a), _factors(b)))


def product(sizes: Iterable[Size]) -> Size:
    """The product, which for a shape is its element count."""
    number = 1
    symbolic: Size | None = None
    for size in sizes:
        if isinstance(size, int):
            number *= size
        else:
            symbolic = size if symbolic is None else symbolic * size
    return number if symbolic is None else symbolic * number


@memoized
def divide_exactly(a: Size, b: Size) -> Size | None:
    """The `q` with `a == q * b` as polynomials, or None if there is none."""
    if a == 0 or b == 0:
        return None if b == 0 else 0
    quotient = divided(_factors(a), _factors(b))
    return None if quotient is None else polynomial(quotient)
