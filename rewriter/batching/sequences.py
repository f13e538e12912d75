"""Sequences, as exporters use them for a split. The place of a sequence is that of each tensor in it."""

from __future__ import annotations

import dataclasses

from ..graph.nodes import Node
from .along_lanes import MIXES, Batched
from .emitter import Emitter
from .places import Unproven


def split_to_sequence(node: Node, emitter: Emitter) -> Batched:
    x, split = node.inputs[0], node.operand(1)
    if split in emitter.places:
        raise Unproven("the shapes of its results may differ from item to item")
    axis, drops_axis = node.attrs["axis"] % x.rank, split is None and not node.attrs["keepdims"]
    if (place := emitter.places[x]).axis == axis:
        raise Unproven(MIXES)
    moved = place.axis - (drops_axis and axis < place.axis)
    return Batched(node.inputs, [dataclasses.replace(place, axis=moved)])


def sequence_at(node: Node, emitter: Emitter) -> Batched:
    sequence, position = node.inputs
    if position in emitter.places:
        raise Unproven("each item may pick another tensor")
    return Batched(node.inputs, [emitter.places[sequence]])


def sequence_length(node: Node, emitter: Emitter) -> Batched:
    return Batched(node.inputs, [None])
