"""What holds for either of two values: the results of two branches, or two elements of a sequence."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..dims import Dim, Size, symbol
from ..graph.facts import UNKNOWN, Bounds, Facts
from .registry import fresh

# Marks a dim that differs from one case to the next. It equals nothing, not even itself, so a tensor's own
# facts never hold it: `instantiated` puts new dims in its place.
VARYING = symbol("varies", inner=True)


def _common_dim(a: Size, b: Size) -> Size:
    return a if a == b else VARYING


def join(a: Facts, b: Facts, common: Callable[[Size, Size], Size] = _common_dim) -> Facts:
    """`common` gives the one dim that says both, or VARYING."""
    if a == b:
        return a
    if a.kind != b.kind:
        return UNKNOWN
    if a.kind != "tensor":
        return _join_containers(a, b, common)
    shape = contents = bounds = None
    if a.shape is not None and b.shape is not None and len(a.shape) == len(b.shape):
        shape = tuple(map(common, a.shape, b.shape))
    if a.contents and b.contents and a.shape == b.shape:
        items = [VARYING if x is None or y is None else common(x, y) for x, y in zip(a.contents, b.contents)]
        contents = _known_contents(items)
    if a.bounds and b.bounds:
        bounds = hull(a.bounds, b.bounds)
    return Facts(a.dtype or b.dtype, shape, contents, bounds)


def _join_containers(a: Facts, b: Facts, common: Callable[[Size, Size], Size]) -> Facts:
    items = element = None
    if a.items is not None and b.items is not None and len(a.items) == len(b.items):
        items = tuple(join(x, y, common) for x, y in zip(a.items, b.items))
    if () in (a.items, b.items):
        element = b.element if a.items == () else a.element
    elif a.element and b.element:
        element = join(a.element, b.element, common)
    return Facts(kind=a.kind, element=element, items=items)


def hull(*ranges: Bounds) -> Bounds:
    lows, highs, nans = zip(*ranges)
    return Bounds(min(lows), max(highs), any(nans))


def _known_contents(items: Sequence[Size | None]) -> tuple[Size | None, ...] | None:
    contents = tuple(None if item is VARYING else item for item in items)
    return None if contents.count(None) == len(contents) else contents


def with_dims(facts: Facts, change: Callable[[Size], Size]) -> Facts:
    """The facts with `change` applied to every dim in them."""
    if facts.constant is not None:
        return facts
    return facts._replace(
        shape=facts.shape and tuple(map(change, facts.shape)),
        contents=facts.contents
        and _known_contents([change(x) if type(x) is Dim else x for x in facts.contents]),
        element=facts.element and with_dims(facts.element, change),
        items=facts.items and tuple(with_dims(item, change) for item in facts.items),
        fractions=None,
    )


def instantiated(facts: Facts) -> Facts:
    """The facts of one value out of all that `facts` describes."""
    if facts.items:
        return facts._replace(items=tuple(map(instantiated, facts.items)))
    if facts.shape is None or VARYING not in facts.shape:
        return facts
    return facts._replace(shape=tuple(fresh() if size is VARYING else size for size in facts.shape))


def type_only(facts: Facts) -> Facts:
    return Facts(facts.dtype, kind=facts.kind, element=facts.element and type_only(facts.element))
