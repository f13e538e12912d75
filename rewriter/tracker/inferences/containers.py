"""Sequences and optionals."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ...dims import Size, ceil_div, minimum
from ...graph.facts import BOOL, FLOAT, INT64, UNKNOWN, Facts
from ...graph.nodes import Node
from ..interface import facts_of_type
from ..joining import VARYING, instantiated, join, type_only
from ..registry import CannotRun, fresh, infers, positive_axis, replaced, single
from .indexing import concat
from .views import sizes_in

MAX_ITEMS = 256  # of a sequence that are followed one by one


def _sequence(items: Sequence[Facts], dtype: int = 0) -> Facts:
    element = functools.reduce(join, dict.fromkeys(items)) if items else Facts(dtype)
    return Facts(kind="sequence", element=element, items=tuple(items) if len(items) <= MAX_ITEMS else None)


def _element(container: Facts) -> Facts:
    return container.element or UNKNOWN


def _place(position: Facts | None, default: int, count: int, last: int) -> int | None:
    """The index that a position means among `count` items, if it is known."""
    index = default if position is None else single(position)
    if not isinstance(index, int):
        return None
    if not -count <= index <= last:
        raise CannotRun(f"position {index} is out of range for {count} tensors")
    return index + count if index < 0 else index


@infers("SequenceEmpty")
def sequence_empty(node: Node) -> Facts:
    return _sequence([], node.attrs.get("dtype", FLOAT))


@infers("SequenceConstruct")
def sequence_construct(node: Node, *items: Facts) -> Facts:
    return _sequence(items)


@infers("SequenceLength")
def sequence_length(node: Node, sequence: Facts) -> Facts:
    return Facts(INT64, (), (fresh() if sequence.items is None else len(sequence.items),))


@infers("SequenceAt")
def sequence_at(node: Node, sequence: Facts, position: Facts) -> Facts:
    items = sequence.items
    if items is not None and (index := _place(position, 0, len(items), len(items) - 1)) is not None:
        return items[index]
    return instantiated(_element(sequence))


@infers("SequenceInsert")
def sequence_insert(node: Node, sequence: Facts, x: Facts, position: Facts | None = None) -> Facts:
    items = sequence.items
    if items is not None and (index := _place(position, len(items), len(items), len(items))) is not None:
        return _sequence([*items[:index], x, *items[index:]])
    return Facts(kind="sequence", element=x if items == () else join(_element(sequence), x))


@infers("SequenceErase")
def sequence_erase(node: Node, sequence: Facts, position: Facts | None = None) -> Facts:
    items = sequence.items
    if items is not None and (index := _place(position, -1, len(items), len(items) - 1)) is not None:
        return _sequence([*items[:index], *items[index + 1 :]], _element(sequence).dtype)
    return Facts(kind="sequence", element=sequence.element)


@infers("SplitToSequence")
def split_to_sequence(node: Node, x: Facts, split: Facts | None = None) -> Facts:
    shape = x.shape
    if shape is None:
        return Facts(kind="sequence", element=Facts(x.dtype))
    axis = positive_axis(node.attrs["axis"], len(shape))
    if not node.attrs["keepdims"] and split is not None and split.rank != 1:
        return Facts(
            kind="sequence", element=Facts(x.dtype)
        )  # onnxruntime then drops the axis, against the spec

    def piece(size: Size) -> Facts:
        is_dropped = split is None and not node.attrs["keepdims"]
        return Facts(x.dtype, replaced(shape, axis, *([] if is_dropped else [size])), bounds=x.bounds)

    if (sizes := _piece_sizes(shape[axis], split)) is None:
        return Facts(kind="sequence", element=piece(1 if split is None else VARYING))
    return _sequence([piece(size) for size in sizes], x.dtype)


def _piece_sizes(total: Size, split: Facts | None) -> list[Size] | None:
    if split is not None and split.rank != 0:
        return (sizes_in(split) or None) if split.rank == 1 else None
    step = 1 if split is None else single(split)
    if step is None or not step > 0:
        return None
    count = ceil_div(total, step)
    if not isinstance(count, int) or count > MAX_ITEMS:
        return None
    return [minimum(step, total - step * index) for index in range(count)]


@infers("ConcatFromSequence")
def concat_from_sequence(node: Node, sequence: Facts) -> Facts:
    def with_axis(x: Facts) -> Facts:
        if x.shape is None or not node.attrs["new_axis"]:
            return Facts(x.dtype, x.shape, x.contents)
        axis = positive_axis(node.attrs["axis"], len(x.shape) + 1)
        return Facts(x.dtype, (*x.shape[:axis], 1, *x.shape[axis:]), x.contents)

    axis, part = node.attrs["axis"], with_axis(_element(sequence))
    if part.shape is None:
        return Facts(part.dtype)
    shape = replaced(part.shape, axis, VARYING)
    if sequence.items and shape.count(VARYING) == 1:
        return concat(node, *map(with_axis, sequence.items))
    return instantiated(Facts(part.dtype, shape))


@infers("Optional")
def optional(node: Node, x: Facts | None = None) -> Facts:
    if x is not None:
        return Facts(kind="optional", element=x, items=(x,))
    if "type" not in node.attrs:
        raise CannotRun("it has neither an operand nor a type")
    element = facts_of_type(node.attrs["type"].tp, lambda dim, axis: VARYING)
    return Facts(kind="optional", element=type_only(element), items=())


@infers("OptionalHasElement")
def optional_has_element(node: Node, x: Facts | None = None) -> Facts:
    if x is None or x.dtype or x.kind == "sequence":
        return Facts(BOOL, (), (int(x is not None),))
    return Facts(BOOL, (), None if x.items is None else (len(x.items),))


@infers("OptionalGetElement")
def optional_get_element(node: Node, x: Facts) -> Facts:
    if x.kind != "optional":
        return x
    return x.items[0] if x.items else instantiated(_element(x))
