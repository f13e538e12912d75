"""A rule is one function under one decorator."""

from __future__ import annotations

import enum
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import RuleError
from ..graph.nodes import Declined
from .matcher import Variant, compile_variants
from .parser import PatternError, parse


class Phase(enum.IntEnum):
    """When a rule joins in. It then stays active, so the result is a fixed point of all rules."""

    FIRST = 0  # where custom rules start: the graph is still spelled as it was exported
    SIMPLIFY = 1
    FUSE = 2  # the graph is clean, and no composite has been disturbed
    POLISH = 3  # rewrites that would hide a fusion's pattern


@dataclass(eq=False)
class Rule:
    name: str
    group: str
    summary: str
    patterns: tuple[str, ...]
    phase: Phase | None  # None: SIMPLIFY for a built-in rule, FIRST for a custom one
    function: Callable[..., Any]
    variants: list[Variant]
    location: str  # file and line

    def __repr__(self) -> str:
        return f"rule {self.name!r} ({self.location})"


def rule(
    *patterns: str, group: str | None = None, phase: Phase | None = None
) -> Callable[[Callable[..., Any]], Rule]:
    """Make a rule of a function that returns the replacement for a node that matches one of the patterns.

    The group defaults to the name of the function's module. Raises RuleError if a pattern is faulty.
    """
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise RuleError('@rule takes a pattern, as in @rule("Abs(x)").')

    def define(function: Callable[..., Any]) -> Rule:
        name, code = function.__name__, function.__code__
        location = f"{code.co_filename}:{code.co_firstlineno}"
        try:
            hints = typing.get_type_hints(function, include_extras=True)
            parameters = {
                p: hints.get(p, inspect.Parameter.empty) for p in code.co_varnames[: code.co_argcount]
            }
            variants = compile_variants([tree for pattern in patterns for tree in parse(pattern)], parameters)
        except (PatternError, NameError) as error:
            raise RuleError(
                f"The pattern of rule {name!r} ({location}) is faulty: {str(error).rstrip('. ')}."
            ) from None
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        module = (function.__module__ or "").rpartition(".")[2]
        return Rule(name, group or module, summary, patterns, phase, function, variants, location)

    return define


def need(condition: object, reason: str = "a condition does not hold") -> None:
    """Decline the rule unless the condition holds. `explain` shows the reason."""
    if not condition:
        raise Declined(reason)
