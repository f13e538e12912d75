"""Dims as text, in sympy's spelling."""

from __future__ import annotations

import keyword

from .expression import Dim, Kind, Size, memoized

MAX_LENGTH = 200
_FUNCTIONS = {"floor", "Min", "Max", "Mod"}


@memoized
def spell(dim: Dim) -> str | None:
    """The dim in the model's own names, or None if it cannot be said so without ambiguity."""
    if dim.is_inner:
        return None
    if dim.kind is Kind.SYMBOL:
        return dim.name
    names = [symbol.name for symbol in dim.symbols]
    if any(not name.isidentifier() or keyword.iskeyword(name) or name in _FUNCTIONS for name in names):
        return None
    text = text_of(dim)
    return text if len(text) <= MAX_LENGTH else None


def text_of(size: Size) -> str:
    """The dim for people to read."""
    if isinstance(size, int):
        return str(size)
    if size.kind is not Kind.POLYNOMIAL:
        return _text_of_atom(size)
    parts = []
    for monomial, factor in sorted(size.terms, key=lambda term: term[1] < 0):
        number = [] if abs(factor) == 1 else [str(abs(factor))]
        parts.append((factor, "*".join([*number, *map(_text_of_atom, monomial)])))
    if size.constant:
        parts.append((size.constant, str(abs(size.constant))))
    text = "".join(f" {'-' if sign < 0 else '+'} {part}" for sign, part in parts)
    return text[3:] if parts[0][0] > 0 else f"-{text[3:]}"


def _text_of_atom(atom: Dim) -> str:
    if atom.kind is Kind.SYMBOL:
        return atom.name
    texts = [text_of(arg) for arg in atom.args]
    if atom.kind is Kind.FLOOR:
        dividend, divisor = (text if text.isidentifier() or text.isdigit() else f"({text})" for text in texts)
        return f"floor({dividend}/{divisor})"
    listed = ", ".join(texts)
    # Broadcasting is not Max: 0 beside 1 gives 0.
    return (
        f"Max({listed})*Min(1, {listed})" if atom.kind is Kind.BROADCAST else f"{atom.kind.value}({listed})"
    )
