"""All that a rule's author sees: `@rule`, `need`, the annotations and the builder."""

from .annotations import Constant, Ints, Known, Unshared
from .builder import op
from .reshaping import reshape
from .rule import Phase, Rule, need, rule, static

__all__ = [
    "Constant",
    "Ints",
    "Known",
    "Phase",
    "Rule",
    "Unshared",
    "need",
    "op",
    "reshape",
    "rule",
    "static",
]
