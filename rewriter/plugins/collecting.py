"""Collects the rules and inferences in a module, in a list, or in one object."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import TypeAlias

from ..errors import OptionError
from ..interop.bridge import bridging
from ..patterns import Rule
from .teaching import Lesson

Item: TypeAlias = Rule | Lesson
_ONNXSCRIPT_KINDS = ("RewriteRule", "RewriteRuleSet", "RewriteRuleClassBase")


def collect(sources: Iterable[object], taken: set[str]) -> list[Item]:
    """Each item once, in order. A module gives those at its top level, in the order of their definition.

    onnxscript's rules need not have distinct names, so they get ones that are not yet in `taken`.
    """
    found = [entry for source in sources for entry in _entries(source)]
    if any(_is_onnxscript(thing) for thing, _, _ in found):
        with bridging():  # imported only now, since onnxscript takes a second
            from ..interop.onnxscript_rules import adapt_all

            return adapt_all(found, taken)
    return list(dict.fromkeys(thing for thing, _, _ in found if isinstance(thing, Item)))


def _entries(source: object) -> Iterator[tuple[object, str | None, ModuleType | None]]:
    """Each candidate, with the variable and the module that hold it."""
    if isinstance(source, ModuleType):
        for name, value in vars(source).items():
            for thing in value if type(value) in (list, tuple) else [value]:
                if isinstance(thing, Item) or _is_onnxscript(thing):
                    yield thing, name, source
    elif isinstance(source, list | tuple):
        for part in source:
            yield from _entries(part)
    elif isinstance(source, Item) or _is_onnxscript(source):
        yield source, None, None
    elif isinstance(source, str):
        raise OptionError(
            f"{source!r} is text, not a rule. `plugins` takes a plugin's name, and `only` a rule's."
        )
    else:
        raise OptionError(f"{source!r} is not a rule. Decorate a function with @rewriter.rule(pattern).")


def _is_onnxscript(thing: object) -> bool:
    """Tells without importing onnxscript."""
    bases = thing.__mro__ if isinstance(thing, type) else type(thing).__mro__
    kinds = ("RewriteRuleClassBase",) if isinstance(thing, type) else _ONNXSCRIPT_KINDS
    return any(base.__name__ in kinds and base.__module__.startswith("onnxscript.") for base in bases)
