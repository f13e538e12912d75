"""Dims as polynomials over atoms. sympy does the sums and products; we intern and memoize its results.

An atom is a symbol, or a floor division, minimum, maximum or broadcast of dims. sympy sees each as a plain
symbol, because its own floor, Min and Max cost a millisecond a call.
"""

from __future__ import annotations

import enum
import functools
import weakref
from collections.abc import Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias

import sympy
import sympy.tensor.tensor  # sympy would import this in the middle of the first sum

if TYPE_CHECKING:
    from .knowledge import Knowledge

MAX_COMPLEXITY = 120  # atoms and terms in one dim, counted through nesting
MAX_COEFFICIENT = 1 << 64

ACTIVE_KNOWLEDGE: ContextVar[Knowledge] = ContextVar("knowledge")
memoized = functools.lru_cache(maxsize=1 << 14)


class TooComplexError(Exception):
    """A dim grew past the limit. Whoever asked should treat it as unknown."""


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
        "expr",
        "is_inner",
        "kind",
        "name",
        "symbols",
        "terms",
    )
    __array_ufunc__ = None  # numpy scalars defer to our operators
    expr: sympy.Expr
    kind: Kind
    name: str  # of an atom; also its sort key
    args: tuple[Size, ...]  # of an atom that is not a symbol
    terms: tuple[tuple[Monomial, int], ...]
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

    def __repr__(self) -> str:
        from .spelling import text_of

        return text_of(self)

    @property
    def largest_factor(self) -> int:
        """The largest magnitude among the terms' factors and the constant."""
        return max(abs(self.constant), *(abs(factor) for _, factor in self.terms))

    @property
    def atoms(self) -> list[Dim]:
        """The atoms of the terms, without those nested in other atoms."""
        return list(dict.fromkeys(atom for monomial, _ in self.terms for atom in monomial))


Size: TypeAlias = int | Dim
Monomial: TypeAlias = tuple[Dim, ...]

_interned: weakref.WeakValueDictionary[Any, Dim] = weakref.WeakValueDictionary()


@memoized
def symbol(name: str, inner: bool = False) -> Dim:
    """The non-negative dim of this name."""
    return _atom(Kind.SYMBOL, name, (), inner)


@memoized
def compound(kind: Kind, *args: Size) -> Dim:
    """An atom over other dims, as given: `functions` simplifies before it asks for one."""
    if kind is not Kind.FLOOR:
        args = tuple(sorted(args, key=sort_key))
    inner = any(isinstance(a, Dim) and a.is_inner for a in args)
    return _atom(kind, f"{kind.value}({','.join(map(sort_key, args))})", args, inner)


def sort_key(size: Size) -> str:
    """Text that tells dims apart and orders them the same way in every run."""
    if isinstance(size, int):
        return str(size)
    terms = (f"{factor}*{'*'.join(atom.expr.name for atom in monomial)}" for monomial, factor in size.terms)
    return f"{'+'.join(terms)}+{size.constant}"


def _atom(kind: Kind, name: str, args: tuple[Size, ...], inner: bool) -> Dim:
    nested = [a for a in args if isinstance(a, Dim)]
    complexity = 1 + sum(a.complexity for a in nested)
    if complexity > MAX_COMPLEXITY:
        raise TooComplexError
    # Quoting keeps a model's dim name, which may be any text, apart from the names that we compose.
    expr = sympy.Symbol(name if args else f"{'?' * inner}{name!r}")
    if (dim := _interned.get(expr)) is None:
        dim = Dim()
        dim.expr, dim.kind, dim.name, dim.args = expr, kind, name, args
        dim.terms, dim.constant = (((dim,), 1),), 0
        dim.symbols = frozenset().union(*(a.symbols for a in nested)) if args else frozenset([dim])
        dim.is_inner, dim.complexity = inner, complexity
        dim = _interned.setdefault(expr, dim)
    return dim


def _intern(expr: sympy.Expr) -> Size:
    """The dim for an expanded sympy polynomial with integer coefficients."""
    if expr.is_Integer:
        return int(expr)
    if (dim := _interned.get(expr)) is not None:
        return dim
    constant, terms = 0, []
    for term in sympy.Add.make_args(expr):
        coefficient, factors = term.as_coeff_mul()
        if not factors:
            constant = int(coefficient)
            continue
        powers = (factor.as_base_exp() for factor in factors)
        atoms = [atom for base, exponent in powers for atom in [_interned[base]] * int(exponent)]
        terms.append((tuple(sorted(atoms, key=lambda atom: atom.name)), int(coefficient)))
    dim = Dim()
    dim.expr, dim.kind, dim.name, dim.args = expr, Kind.POLYNOMIAL, "", ()
    dim.terms = tuple(sorted(terms, key=lambda term: [atom.name for atom in term[0]]))
    dim.constant = constant
    atoms = [atom for monomial, _ in terms for atom in monomial]
    dim.symbols = frozenset().union(*(atom.symbols for atom in atoms))
    dim.is_inner = any(atom.is_inner for atom in atoms)
    dim.complexity = len(terms) + sum(atom.complexity for atom in atoms)
    if dim.complexity > MAX_COMPLEXITY or any(abs(factor) > MAX_COEFFICIENT for _, factor in terms):
        raise TooComplexError
    return _interned.setdefault(expr, dim)


def _expr(size: Size) -> sympy.Expr:
    return size.expr if isinstance(size, Dim) else sympy.Integer(size)


@memoized
def _add(a: Dim, b: Size) -> Size:
    return _intern(sympy.Add(a.expr, _expr(b)))


@memoized
def _multiply(a: Dim, b: Size) -> Size:
    parts = sympy.Add.make_args
    return _intern(sympy.Add(*(x * y for x in parts(a.expr) for y in parts(_expr(b)))))


@memoized
def polynomial(terms: tuple[tuple[Monomial, int], ...], constant: int = 0) -> Size:
    """The sum of the terms and the constant."""
    products = (sympy.Mul(factor, *(atom.expr for atom in monomial)) for monomial, factor in terms if factor)
    return _intern(sympy.Add(*products, constant))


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
    if isinstance(b, int):
        if b == 0:
            return None
        if isinstance(a, int):
            return None if a % b else a // b
        if a.constant % b or any(factor % b for _, factor in a.terms):
            return None
        return polynomial(tuple((monomial, factor // b) for monomial, factor in a.terms), a.constant // b)
    if isinstance(a, int):
        return 0 if a == 0 else None
    if a is b:
        return 1
    if not set(b.atoms) <= set(a.atoms):
        return None
    if len(b.terms) > 1 or b.constant:
        quotient, remainder = sympy.div(a.expr, b.expr)
        parts = sympy.Add.make_args(quotient) if remainder == 0 else None
    else:
        parts = [term / b.expr for term in sympy.Add.make_args(a.expr)]
    if parts is None or any(part.as_numer_denom()[1] != 1 for part in parts):
        return None
    return _intern(sympy.Add(*parts))
