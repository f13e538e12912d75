"""Operators that have the batch's size baked into an operand, and those that report a size."""

from __future__ import annotations

import dataclasses

from ..graph.facts import INT64
from ..graph.nodes import Node, Value
from ..operators import END_MARKERS
from .along_lanes import MIXES, Batched, along_lane
from .emitter import Emitter, Entry
from .places import Place, Unproven, likely_places


def _first_operand(node: Node, emitter: Emitter) -> tuple[Value, Place]:
    """Where only the first operand may hold a batch, since the others decide the result's shape."""
    if any(value in emitter.places for value in node.inputs[1:]):
        raise Unproven("the shape of its result may differ from item to item")
    return node.inputs[0], emitter.places[node.inputs[0]]


def _place_in_result(node: Node, x: Value, place: Place) -> Place:
    if not (found := likely_places(place, x.shape, node.out.shape)):
        shapes = (f"[{', '.join(map(str, value.shape))}]" for value in (x, node.out))
        raise Unproven(f"no axis can be shown to hold the batch when {' becomes '.join(shapes)}")
    return found[0]


def reshape(node: Node, emitter: Emitter) -> Batched:
    x, old = _first_operand(node, emitter)
    new, target = _place_in_result(node, x, old), node.inputs[1]
    copies = not node.attrs.get("allowzero")

    def entry(axis: int) -> Entry:
        size, given = node.out.shape[axis], target.facts.contents and target.facts.contents[axis]
        if isinstance(size, int) and (size or not copies):
            return size
        if given == 0 and copies:
            return emitter.dim(x, axis)
        if axis in (old.axis, new.axis) and given not in (-1, size):  # it may be a 0 or a -1 at run time
            raise Unproven("its target is known only at run time")
        return emitter.entry(target, axis)

    return Batched([x, emitter.target([entry(axis) for axis in range(node.out.rank)], new)], [new])


def flatten(node: Node, emitter: Emitter) -> Batched:
    x, old = _first_operand(node, emitter)
    new, cut = _place_in_result(node, x, old), node.attrs["axis"]
    if new.axis == (old.axis >= len(x.shape[:cut])):
        return Batched([x], [new])
    dims = emitter.dims(x)
    halves = [emitter.product(*dims[:cut]), emitter.product(*dims[cut:])]
    return Batched([x, emitter.target(halves, new)], [new], "Reshape")


def squeeze(node: Node, emitter: Emitter) -> Batched:
    try:
        return along_lane(node, emitter)
    except Unproven:  # it drops the batch's axis, or every axis of size 1
        x, old = _first_operand(node, emitter)
    new = _place_in_result(node, x, old)
    dims = [size if isinstance(size, int) else emitter.dim(x, x.shape.index(size)) for size in node.out.shape]
    return Batched([x, emitter.target(dims, new)], [new], "Reshape")


def expand(node: Node, emitter: Emitter) -> Batched:
    x, place = _first_operand(node, emitter)
    target, from_end = node.inputs[1], place.axis - x.rank
    if node.out.shape[from_end] != x.shape[from_end]:
        raise Unproven("it repeats along the batch's axis")
    target = emitter.changed(target, {emitter.length(target) + from_end: 1})
    return Batched([x, target], [dataclasses.replace(place, axis=node.out.rank + from_end)])


def slice_(node: Node, emitter: Emitter) -> Batched:
    """Beyond its lanes, a Slice may name the batch's axis and take all of it."""
    x, place = _first_operand(node, emitter)
    starts, ends, axes, steps = *node.inputs[1:3], node.operand(3), node.operand(4)
    listed = range(emitter.length(starts)) if axes is None else [axis % x.rank for axis in axes.contents]
    if place.axis not in listed:
        return along_lane(node, emitter)
    index = list(listed).index(place.axis)
    if node.out.shape[place.axis] != x.shape[place.axis] or (steps and steps.contents[index] != 1):
        raise Unproven(MIXES)
    end = END_MARKERS[1] if ends.dtype == INT64 else END_MARKERS[0]
    whole = [emitter.changed(starts, {index: 0}), emitter.changed(ends, {index: end})]
    return Batched([x, *whole, *node.inputs[3:]], [place])


def resize(node: Node, emitter: Emitter) -> Batched:
    x, place = _first_operand(node, emitter)
    axes = [axis % x.rank for axis in node.attrs.get("axes") or range(x.rank)]
    if place.axis not in axes:
        return Batched(node.inputs, [place])
    first = 2 if node.op == "Resize" and node.operator.opset >= 11 else 1
    scales, sizes, index = node.operand(first), node.operand(first + 1), axes.index(place.axis)
    if _keeps_coordinates(node) and node.out.shape[place.axis] == x.shape[place.axis]:
        if sizes is not None and sizes.facts.size != 0:
            size = emitter.product(emitter.entry(sizes, index), emitter.batch)
            return Batched([*node.inputs[:-1], emitter.changed(sizes, {index: size})], [place])
        if scales and scales.facts.constant and scales.facts.constant.array()[index] == 1:
            return Batched(node.inputs, [place])
    raise Unproven("it may resize along the batch's axis")


def _keeps_coordinates(node: Node) -> bool:
    """Whether an axis whose size stays is left as it is."""
    mode = node.attrs.get("coordinate_transformation_mode")
    if mode == "tf_half_pixel_for_nn":
        return (node.attrs["mode"], node.attrs["nearest_mode"]) == ("nearest", "floor")
    return mode != "tf_crop_and_resize" and node.attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch"


def shape(node: Node, emitter: Emitter) -> Batched:
    """What is computed from a shape stays as it is for one item."""
    dims = emitter.dims(node.inputs[0])[node.attrs.get("start", 0) : node.attrs.get("end")]
    return Batched([emitter.vector(dims)], [None], "Identity")


def size(node: Node, emitter: Emitter) -> Batched:
    count = emitter.vector([emitter.product(*emitter.dims(node.inputs[0]))])
    return Batched([count, emitter.vector([0])], [None], "Squeeze")
