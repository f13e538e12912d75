"""Dims as text, in sympy's spelling."""

from __future__ import annotations

import keyword

from .expression import Dim, Kind, memoized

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
    text = str(dim)
    return text if len(text) <= MAX_LENGTH else None
