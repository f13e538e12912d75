"""What a lane is, and what the functions that find them may use."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, TypeAlias, TypeVar

from ..graph.nodes import Declined, Node, Value


class Lane(NamedTuple):
    """Index i on the results' axes depends only on index i on the operands' axes, and in the same way for each i.

    So the node, as it is, takes any length there.
    """

    operands: tuple[int | None, ...]  # None for an operand that is read whole, or omitted
    results: tuple[int, ...]
    broadcast: frozenset[int] = frozenset()  # the operands that may have the size 1 instead


Finder: TypeAlias = Callable[[Node], Iterable[Lane]]
F = TypeVar("F", bound=Finder)
_FINDERS: dict[str, Finder] = {}


def lanes(node: Node) -> list[Lane]:
    """The node's lanes. There are none for an unknown operator, or where a rank or a list of axes is unknown."""
    try:
        return list(_FINDERS[node.op](node)) if node.op in _FINDERS else []
    except Declined:
        return []


def has_lanes(op: str) -> bool:
    """Whether `lanes` knows the operator."""
    return op in _FINDERS


def finds(names: str, *more: str) -> Callable[[F], F]:
    def register(finder: F) -> F:
        _FINDERS.update(dict.fromkeys([*names.split(), *more], finder))
        return finder

    return register


def lane_of(node: Node, operands: dict[int, int], *results: int, broadcast: Iterable[int] = ()) -> Lane:
    """A negative axis is one that the operand lacks. The last result's axis stands for all further ones."""
    axes = (operands.get(index, -1) if value else -1 for index, value in enumerate(node.inputs))
    padded = (*results, *[results[-1]] * len(node.outputs))[: len(node.outputs)]
    return Lane(tuple(axis if axis >= 0 else None for axis in axes), padded, frozenset(broadcast))


def aligned(node: Node, indices: Iterable[int], axis: int, rank: int) -> dict[int, int]:
    """The operands' axes that broadcasting puts on this axis of a result of this rank."""
    return {i: axis - rank + value.rank for i in indices if (value := node.operand(i)) is not None}


def other_axes(node: Node, used: Iterable[int], operands: Collection[int] = (0,)) -> Iterator[Lane]:
    """For a node that works along some axes and keeps the rank."""
    rank = node.inputs[0].rank
    taken = {axis % max(rank, 1) for axis in used}
    return (lane_of(node, dict.fromkeys(operands, axis), axis) for axis in range(rank) if axis not in taken)


def known_axes(value: Value) -> tuple[int, ...]:
    if value.facts.ints is None:
        raise Declined("the axes are unknown")
    return value.facts.ints


def listed_axes(node: Node, index: int, count: int) -> list[int]:
    """The axes in an optional operand, or else the first so many."""
    axes = node.operand(index)
    return list(range(count)) if axes is None else [axis % node.inputs[0].rank for axis in known_axes(axes)]
