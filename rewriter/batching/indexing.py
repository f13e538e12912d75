"""Operators whose indices point into the batch's axis. Each item's indices are shifted to its own part of it."""

from __future__ import annotations

import dataclasses

from ..graph.facts import INT64
from ..graph.nodes import Node, Value
from .along_lanes import MIXES, Batched, along_lane
from .emitter import Emitter
from .places import Place, Unproven


def gather(node: Node, emitter: Emitter) -> Batched:
    data, indices = node.inputs
    axis, own = node.attrs["axis"] % max(data.rank, 1), emitter.places.get(data)
    if own is None or (indices not in emitter.places and own.axis != axis):
        return along_lane(node, emitter)
    if own.axis != axis:
        return _gather_within_items(node, emitter, axis)
    if own.is_whole(data.shape) or not indices.rank:  # it picks items
        return along_lane(node, emitter)
    place = _place_among(indices, emitter, indices.rank)
    shifted = _shifted(emitter, emitter.at(indices, place), data)
    return Batched([data, shifted], [dataclasses.replace(place, axis=axis + place.axis)])


def _gather_within_items(node: Node, emitter: Emitter, axis: int) -> Batched:
    """Each item picks from its own rows, which needs the batch merged with them."""
    data, indices = node.inputs
    if any(size != 1 for size in data.shape[:axis]) or emitter.places[data].axis > axis:
        raise Unproven(MIXES)
    data, place = emitter.moved(data, Place(axis)), emitter.places[indices]
    result = dataclasses.replace(place, axis=axis + place.axis, is_guess=True)
    return Batched([data, _shifted(emitter, indices, data)], [result])


def gather_nd(node: Node, emitter: Emitter) -> Batched:
    data, indices = node.inputs
    if data not in emitter.places or node.attrs.get("batch_dims"):
        return along_lane(node, emitter)
    own, depth = emitter.places[data], emitter.length(indices)
    if own.axis >= depth and indices not in emitter.places:
        return Batched([data, indices], [dataclasses.replace(own, axis=own.axis - depth + indices.rank - 1)])
    place = _place_among(indices, emitter, indices.rank - 1)
    return Batched([data, _shifted(emitter, emitter.at(indices, place), data, depth)], [place])


def scatter_nd(node: Node, emitter: Emitter) -> Batched:
    data, indices, updates = node.inputs
    own, depth = emitter.places.get(data, Place(0)), emitter.length(indices)
    data = emitter.at(data, own)
    if own.axis >= depth and indices not in emitter.places:
        place = dataclasses.replace(own, axis=own.axis - depth + indices.rank - 1)
        return Batched([data, indices, emitter.at(updates, place)], [own])
    place = _place_among(updates if updates in emitter.places else indices, emitter, indices.rank - 1)
    shifted = _shifted(emitter, emitter.at(indices, place), data, depth)
    return Batched([data, shifted, emitter.at(updates, place)], [own])


def _place_among(value: Value, emitter: Emitter, count: int) -> Place:
    """A place on the first `count` axes: the value's own, if it has one."""
    axis = value.shape.index(1) if 1 in value.shape[:count] else 0
    place = emitter.places.get(value, Place(axis, is_guess=True))
    if place.axis >= count:
        raise Unproven(MIXES)
    return place


def _shifted(emitter: Emitter, indices: Value, data: Value, depth: int | None = None) -> Value:
    """With a `depth`, the indices are tuples of that length along their last axis."""
    place, own = emitter.places[indices], emitter.places[data]
    if own.outer != 1 or (depth is not None and own.axis >= depth):
        raise Unproven(MIXES)
    size = emitter.dim(data, own.axis)
    step = emitter.vector([size] if depth is None else [size if i == own.axis else 0 for i in range(depth)])
    spread = emitter.vector([-1 if axis == place.axis else 1 for axis in range(indices.rank)])
    items = emitter.emit("Reshape", emitter.item_numbers(indices.shape, place), spread)
    wide = emitter.emit("Cast", indices, to=INT64)
    # A negative index counts from the end of the item's part, which is where the next part begins.
    is_negative = emitter.emit("Cast", emitter.emit("Less", wide, 0), to=INT64)
    return emitter.emit("Add", wide, emitter.emit("Mul", emitter.emit("Add", items, is_negative), step))
