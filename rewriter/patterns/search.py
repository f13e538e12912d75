"""Asks whether a value flows into some kind of node, however far away."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterator

from ..graph.nodes import Node, Value
from .site import ACTIVE_SITE, Site

# A sweep changes the uses of no value that lies ahead of it, so what was found there holds until the next one.
_ANSWERS: weakref.WeakKeyDictionary[Site, dict[Hashable, dict[Value, bool]]] = weakref.WeakKeyDictionary()


def reaches(
    start: Value, is_observer: Callable[[Node, Value], bool], is_passed: Callable[[Node], bool]
) -> bool:
    """Whether an observer reads the value, directly or past nodes that pass it on as a float.

    The search follows a branch's result out of its If. A loop counts as an observer of what enters or leaves it.
    Answers are remembered for the two functions, which keeps the time linear if they are defined only once.
    """
    site = ACTIVE_SITE.get()
    answers = _ANSWERS.setdefault(site, {}).setdefault((site.sweep, is_observer, is_passed), {})
    came_from: dict[Value, Value | None] = {start: None}
    pending = [start]
    for value in pending:
        known = None if site.is_available(value) else answers.get(value)
        for result in _onward(value, is_observer, is_passed) if known is None else [None] * known:
            if result is None:
                on_the_way: Value | None = value
                while on_the_way is not None:
                    answers[on_the_way], on_the_way = True, came_from[on_the_way]
                return True
            if result not in came_from and not result.is_integer:
                came_from[result] = value
                pending.append(result)
    answers.update(dict.fromkeys(pending, False))
    return False


def _onward(
    value: Value, is_observer: Callable[[Node, Value], bool], is_passed: Callable[[Node], bool]
) -> Iterator[Value | None]:
    """The values that it flows into, and None for each observer."""
    for user, index in value.uses:
        if not user.outputs:
            if user.graph is not None and (owner := user.graph.owner) is not None:
                yield owner.outputs[index] if owner.op == "If" else None
        elif user.subgraphs or is_observer(user, value):
            yield None
        elif is_passed(user):
            yield from user.outputs
