"""A rule is one function under one decorator."""

from __future__ import annotations

import enum
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..dims import Size
from ..errors import RuleError
from ..graph.nodes import Declined
from .blame import location_of
from .matcher import Variant, compile_variants
from .parser import PatternError, parse


class Phase(enum.IntEnum):
    """When a rule joins in. It then stays active, so the result is a fixed point of all rules."""

    FIRST = 0  # where custom rules start: the graph is still spelled as it was exported
    SIMPLIFY = 1
    FUSE = 2  # the graph is clean, and no composite has been disturbed
    POLISH = 3  # rewrites that would hide a fusion's pattern
    LOWER = 4  # once all else is done: other spellings, for what the target lacks


class FaultyReplacement(Declined):
    """No correct rule returns this."""


class DoubtfulReplacement(Declined):
    """This is likely a slip, so the author of a custom rule is warned."""


@dataclass(eq=False)
class Rule:
    """What `@rule` makes of a function. Calling it calls the function, so rules can build on each other."""

    name: str
    group: str
    summary: str
    patterns: tuple[str, ...]
    phase: Phase | None  # None: SIMPLIFY for a built-in rule, FIRST for a custom one
    function: Callable[..., Any]
    variants: list[Variant]
    location: str  # file and line
    as_function: bool = False
    on_request: bool = False
    gives_up: str | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __repr__(self) -> str:
        return f"rule {self.name!r} ({self.location})"


def rule(
    *patterns: str,
    group: str | None = None,
    phase: Phase | None = None,
    as_function: bool = False,
    on_request: bool = False,
    gives_up: str | None = None,
) -> Callable[[Callable[..., Any]], Rule]:
    """Make a rule of a function that returns the replacement for a node that matches one of the patterns.

    The group defaults to the name of the function's module. With `as_function`, the replacement is one node
    of another domain, and the replaced nodes become its body. A rule `on_request` is off unless the target
    prefers it. Once a rule has fired, the report states what it `gives_up`.

    Raises RuleError if a pattern is faulty.
    """
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise RuleError('@rule takes a pattern, as in @rule("Abs(x)").')

    def define(function: Callable[..., Any]) -> Rule:
        if not inspect.isroutine(function):
            raise RuleError(
                f"@rule goes on a function, not on {function!r}. It takes several patterns at once."
            )
        name, location = function.__name__, location_of(function)
        try:
            trees = [tree for pattern in patterns for tree in parse(pattern)]
            variants = compile_variants(trees, _annotations(function))
        except PatternError as error:
            fault = f"{str(error).rstrip('. ')}.".replace("?.", "?")
            raise RuleError(f"The pattern of rule {name!r} ({location}) is faulty: {fault}") from None
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        module = (function.__module__ or "").rpartition(".")[2]
        return Rule(
            name,
            group or module,
            summary,
            patterns,
            phase,
            function,
            variants,
            location,
            as_function,
            on_request,
            gives_up,
        )

    return define


def _annotations(function: Callable[..., Any]) -> dict[str, Any]:
    """Of the parameters that the pattern binds. Keyword-only ones with defaults are the author's own."""
    try:
        hints = typing.get_type_hints(function, include_extras=True)
    except NameError as error:
        raise PatternError(f"an annotation cannot be read: {error}") from None
    annotations = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            annotations[name] = hints.get(name, parameter.empty)
        elif parameter.default is parameter.empty:
            raise PatternError(
                f"it binds only plain parameters, and {name!r} is {parameter.kind.description}"
            )
    return annotations


def static(size: Size) -> int:
    """The dim as a number. Declines the rule if it is dynamic."""
    if not isinstance(size, int):
        raise Declined(f"the dim {size} is dynamic")
    return size


def need(condition: object, reason: str = "a condition does not hold") -> None:
    """Decline the rule unless the condition holds. `explain` shows the reason."""
    if not condition:
        raise Declined(reason)
