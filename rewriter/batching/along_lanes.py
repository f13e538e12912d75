"""Operators that take a batch as they are, on one of their lanes. Only their operands have to be lined up."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from ..dims import Size
from ..graph.nodes import Node, Value
from ..lanes import Lane, has_lanes, lanes
from ..operators import ELEMENTWISE
from .emitter import Emitter
from .places import Place, Unproven, readings

MIXES = "it works along the batch's axis, so it would mix the items"


class Batched(NamedTuple):
    """What a node becomes."""

    inputs: list[Value]
    places: list[Place | None]  # of the results; None for one that all items share
    op: str | None = None  # another operator, with no attributes


def along_lane(node: Node, emitter: Emitter) -> Batched:
    if not has_lanes(node.op):
        raise Unproven("the operator is not known to treat each item by itself")
    if any(value.facts.shape is None for value in (*node.inputs, node.out) if value is not None):
        raise Unproven("the rank of a value is unknown")
    batched = [(index, value) for index, value in enumerate(node.inputs) if value in emitter.places]
    batched.sort(key=lambda entry: emitter.places[entry[1]].is_guess)
    failure, known = Unproven(MIXES), lanes(node)
    for index, value in batched:
        for place in readings(emitter.places[value], value.shape):
            for lane in (lane for lane in known if lane.operands[index] == place.axis):
                written = len(emitter.nodes)
                try:
                    return _lined_up(node, emitter, lane, place, value.shape[place.axis])
                except Unproven as error:
                    failure = error
                    del emitter.nodes[written:]
    raise failure


def _lined_up(node: Node, emitter: Emitter, lane: Lane, place: Place, size: Size) -> Batched:
    """`place` is that of one operand, which has `size` on the lane."""
    inputs = []
    for index, (value, axis) in enumerate(zip(node.inputs, lane.operands)):
        is_batched = value in emitter.places
        if axis is None and is_batched and node.op in ELEMENTWISE:  # broadcasting would put a 1 there
            value, axis = emitter.moved(value, Place(lane.results[0]), node.out.rank), lane.results[0]
        if axis is None:
            if is_batched and not (node.op == "CastLike" and index == 1):
                raise Unproven(MIXES)
        elif value.shape[axis] == 1 and index in lane.broadcast and not is_batched:
            pass
        elif value.shape[axis] == size:
            value = _at(emitter, value, dataclasses.replace(place, axis=axis))
        elif value.shape[axis] == 1 and index in lane.broadcast:  # such as one mask for all heads of an item
            numbers = emitter.item_numbers((size,), Place(0, place.outer))
            value = emitter.emit("Gather", emitter.moved(value, Place(axis)), numbers, axis=axis)
        else:
            raise Unproven(f"the batch's axis meets one of the size {value.shape[axis]}")
        inputs.append(value)
    return Batched(inputs, [dataclasses.replace(place, axis=axis) for axis in lane.results])


def _at(emitter: Emitter, value: Value, place: Place) -> Value:
    """A batch that is known to have an axis of its own is not merged into another."""
    own = emitter.places.get(value)
    if own is not None and not place.is_whole(value.shape) and place not in readings(own, value.shape):
        raise Unproven("its operands have the batch on different axes, so it would mix the items")
    return emitter.at(value, place)
