"""Symbolic dims: integer expressions in a canonical form, and proofs that answer "no" when unsure."""

from .expression import Dim, Kind, Size, TooComplexError, UnknownTruthError, divide_exactly, product, symbol
from .functions import broadcast, ceil_div, floor_div, maximum, minimum
from .knowledge import ContradictionError, Knowledge, known
from .names import as_named, confused_dims, reused_names
from .parsing import StatementError, learn_statement, with_numbers
from .spelling import spell

__all__ = [
    "ContradictionError",
    "Dim",
    "Kind",
    "Knowledge",
    "Size",
    "StatementError",
    "TooComplexError",
    "UnknownTruthError",
    "as_named",
    "broadcast",
    "ceil_div",
    "confused_dims",
    "divide_exactly",
    "floor_div",
    "known",
    "learn_statement",
    "maximum",
    "minimum",
    "product",
    "reused_names",
    "spell",
    "symbol",
    "with_numbers",
]
