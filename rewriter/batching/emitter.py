"""Writes the nodes that a batch needs. They are spelled plainly, since the optimizer runs afterwards."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, cast

from ..graph.facts import INT64, Facts, Shape
from ..graph.model import Model
from ..graph.nodes import Node, Value
from .places import Place, Unproven, places_in_view

Entry: TypeAlias = int | Value  # a number, or a vector of one element


class Emitter:
    """Every value keeps the facts of one item. `places` has those that hold a batch; the others are shared."""

    def __init__(self, model: Model, places: dict[Value, Place]) -> None:
        self.model = model
        self.places = places
        self.nodes: list[Node] = []  # of the graph that is being written
        value, place = next(iter(places.items()))
        self.batch = self.entry(self.emit("Shape", value), place.axis)

    def emit(self, op: str, *inputs: Entry | None, **attributes: Any) -> Value:
        operator = self.model.operator(op, attributes)
        if operator.schema is None:
            raise Unproven(f"it needs {op}, which opset {self.model.opset} lacks")
        node = Node(operator, [self.vector([x]) if isinstance(x, int) else x for x in inputs])
        node.outputs = [Value(None, node)]
        self.nodes.append(node)
        return node.out

    def typed(self, value: Value, dtype: int, shape: Shape, place: Place | None = None) -> Value:
        """States what a new value is for one item."""
        value.facts = Facts(dtype, shape)
        if place is not None:
            self.places[value] = place
        return value

    def vector(self, entries: Sequence[Entry], dtype: int = INT64) -> Value:
        if all(isinstance(entry, int) for entry in entries):
            return self.model.constants.integers(cast("tuple[int, ...]", tuple(entries)), dtype=dtype)
        parts = [self.vector([x], dtype) if isinstance(x, int) else x for x in entries]
        return self.emit("Concat", *parts, axis=0)

    def entry(self, vector: Value, index: int) -> Entry:
        known = vector.facts.contents and vector.facts.contents[index]
        return known if isinstance(known, int) else self.emit("Gather", vector, index)

    def length(self, value: Value) -> int:
        """Of the last axis."""
        if not isinstance(size := value.shape[-1], int):
            raise Unproven("the length of an operand is unknown")
        return size

    def changed(self, vector: Value, changes: Mapping[int, Entry]) -> Value:
        """The vector with some of its entries replaced."""
        entries = [changes[i] if i in changes else self.entry(vector, i) for i in range(self.length(vector))]
        return self.vector(entries, vector.dtype)

    def product(self, *factors: Entry) -> Entry:
        result: Entry = math.prod(factor for factor in factors if isinstance(factor, int))
        for factor in factors:
            if not isinstance(factor, int):
                result = factor if result == 1 else self.emit("Mul", result, factor)
        return result

    def dim(self, value: Value, axis: int) -> Entry:
        """The size of one item."""
        if isinstance(size := value.shape[axis], int):
            return size
        found = self.entry(self.emit("Shape", value), axis)
        is_merged = value in self.places and self.places[value].axis == axis
        return self.emit("Div", found, self.batch) if is_merged else found

    def dims(self, value: Value) -> list[Entry]:
        return [self.dim(value, axis) for axis in range(value.rank)]

    def target(self, dims: Sequence[Entry], place: Place) -> Value:
        """The shape of the whole batch, from that of one item. A -1 stays."""
        return self.vector(
            [
                self.product(x, self.batch) if axis == place.axis and x != -1 else x
                for axis, x in enumerate(dims)
            ]
        )

    def moved(self, value: Value, place: Place, rank: int | None = None) -> Value:
        """The value with its batch at another place, and axes of size 1 put in front up to `rank`."""
        padding = [1] * ((rank or value.rank) - value.rank)
        if not padding and self.places[value] == place:
            return value
        shape = (*padding, *value.shape)
        if place not in places_in_view(self.places[value], value.shape, shape):
            raise Unproven("its operands have the batch on different axes, so it would mix the items")
        view = self.emit("Reshape", value, self.target([*padding, *self.dims(value)], place))
        return self.typed(view, value.dtype, shape, place)

    def repeated(self, value: Value, place: Place) -> Value:
        """A shared value, once for each item."""
        shape, axis = value.shape, place.axis
        if axis >= len(shape) or place.inner(shape) is None:
            raise Unproven("a value that all items share has no axis to match the batch's")
        counts = [self.batch if index == axis else 1 for index in range(len(shape))]
        if place.is_whole(shape) and self.model.opset >= 8:
            copies = self.emit("Expand", value, self.vector(counts))
        elif place.outer == 1:
            copies = self.emit("Tile", value, self.vector(counts))
        else:
            dims, inner = self.dims(value), place.inner(shape)
            parts = [size if isinstance(size, int) else -1 for size in (place.outer, inner)]
            if parts == [-1, -1]:
                raise Unproven("the batch lies between two dynamic dims of one axis")
            split = self.emit("Reshape", value, self.vector([*dims[:axis], *parts, *dims[axis + 1 :]]))
            tiled = self.emit("Tile", split, self.vector([1, *counts]))
            copies = self.emit("Reshape", tiled, self.target(dims, place))
        return self.typed(copies, value.dtype, shape, place)

    def at(self, value: Value, place: Place) -> Value:
        """Any value, with a batch at this place."""
        return self.moved(value, place) if value in self.places else self.repeated(value, place)

    def item_numbers(self, shape: Shape, place: Place) -> Value:
        """A vector that says for each index on the batch's axis which item it belongs to."""
        size, inner = shape[place.axis], place.inner(shape)
        if not isinstance(size, int) or not isinstance(inner, int):
            raise Unproven("the batch shares its axis with a dynamic dim")
        zero, one = (self.model.constants.integers((number,), ()) for number in (0, 1))
        numbers = self.emit("Range", zero, self.emit("Gather", self.batch, zero), one)
        if size == 1:
            return numbers
        grid = self.emit("Unsqueeze", numbers, self.vector([0, 2]))
        return self.emit("Reshape", self.emit("Expand", grid, self.vector([size // inner, 1, inner])), -1)
