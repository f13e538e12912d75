"""Tensors that are cut up and put together in another order: rolls, shifted windows and patch merging."""

import itertools
import math

import numpy as np
from onnx import TensorProto

from rewriter import Declined, Node, Phase, Size, Value, divide_exactly, need, op, reshape, rule

from ..analysis.cuts import LAYOUTS, axis_of, cuts_of, is_dims, taken

_CUTTING = ("Slice", "Split")
_MIN_ROW = 8  # elements; Gather copies row by row, and is slow on shorter ones
_MAX_ROWS = 1 << 16


@rule("Concat(first, *_)", phase=Phase.POLISH)
def gather_shuffled_rows(first: Value, out: Value) -> dict[Value, Value] | None:
    """Slices, Concats, Transposes and views that only reorder a fixed number of rows are one Gather."""
    if first.op not in _CUTTING or is_dims(out):
        return None
    need(not all(user.op in _CUTTING for user in out.users), "the shuffle goes on")
    batch, row = out.shape[0], first.shape[-1]
    need(isinstance(row, int) and row >= _MIN_ROW, "the rows are short or dynamic")
    need(_moves_rows(out.producer, batch, row), "it does not move whole rows")
    source, nodes = _shuffle_ending_in(out.producer, batch, row)
    last = out
    while not last.is_shared and (user := last.users[0]).op in LAYOUTS and user.inputs[0] is last:
        if user.graph is not out.producer.graph or not _moves_rows(user, batch, row):
            break
        nodes.append(user)
        last = user.out
    layout = _in_rows(source, batch, row)
    places = {source: np.arange(math.prod(layout), dtype=np.int32).reshape(layout)}
    for node in nodes:
        places.update(zip(node.outputs, _moved(node, places, batch, row)))
    keeps_ends = last.rank >= 3 and (last.shape[0], last.shape[-1]) == (batch, row)
    flat = (batch, math.prod(layout), row)
    need(1 + (source.shape != flat) + (not keeps_ends) < len(nodes), "it would take as many nodes")
    indices = places[last].reshape(places[last].shape[1:-1] if keeps_ends else -1)
    return {last: reshape(op.Gather(reshape(source, flat), op.constant(indices), axis=1), last.shape)}


def _data(node: Node) -> list[Value]:
    return node.inputs if node.op == "Concat" else node.inputs[:1]


def _in_rows(value: Value, batch: Size, row: Size) -> tuple[int, ...]:
    """The shape of one item of the batch, counted in rows."""
    shape = value.shape
    need(len(shape) >= 3, "there are no rows in a batch")
    sizes = (divide_exactly(shape[0], batch), *shape[1:-1], divide_exactly(shape[-1], row))
    counts = tuple(size for size in sizes if isinstance(size, int))
    need(len(counts) == len(shape) and 0 < math.prod(counts) <= _MAX_ROWS, "the number of rows is not fixed")
    return counts


def _moves_rows(node: Node, batch: Size, row: Size) -> bool:
    """Whether the node moves whole rows, and each within its item of the batch."""
    if node.op not in (*LAYOUTS, *_CUTTING, "Concat"):
        return False
    try:
        for value in (*_data(node), *node.outputs):
            _in_rows(value, batch, row)
        ends = {0, node.out.rank - 1}
        if node.op == "Transpose":
            return "perm" in node.attrs and all(node.attrs["perm"][axis] == axis for axis in ends)
        if node.op == "Slice":
            return all(axis not in ends and cut.is_constant for axis, cut in cuts_of(node).items())
        return node.op in LAYOUTS or axis_of(node) != 0
    except Declined:
        return False


def _shuffle_ending_in(concat: Node, batch: Size, row: Size) -> tuple[Value, list[Node]]:
    """The earliest value from which nodes that serve nothing else make the Concat, and those nodes."""
    nodes, needed, found = {concat: None}, dict.fromkeys(concat.inputs), None
    while True:
        if len(needed) == 1:
            found = (next(iter(needed)), list(nodes)[::-1])
        producers = (value.node for value in needed if value.node is not None)
        inner = (node for node in producers if all(user in nodes for x in node.outputs for user in x.users))
        if (node := next((node for node in inner if _moves_rows(node, batch, row)), None)) is None:
            break
        nodes[node] = None
        needed = dict.fromkeys([*(value for value in needed if value.node is not node), *_data(node)])
    if found is None:
        raise Declined("the parts do not come from one tensor")
    return found


def _moved(node: Node, places: dict[Value, np.ndarray], batch: Size, row: Size) -> list[np.ndarray]:
    """Where in the source each row of the node's results comes from."""
    x, layouts = places[node.inputs[0]], [_in_rows(value, batch, row) for value in node.outputs]
    if node.op == "Concat":
        return [np.concatenate([places[part] for part in node.inputs], axis_of(node))]
    if node.op == "Split":
        axis = axis_of(node)
        return np.split(x, np.cumsum([layout[axis] for layout in layouts[:-1]], dtype=int), axis)
    if node.op == "Transpose":
        return [x.transpose(node.attrs["perm"])]
    if node.op == "Slice":
        for axis, cut in cuts_of(node).items():
            first = taken(x.shape[axis], cut)[0]
            x = x.take(np.array([first + cut.step * index for index in range(layouts[0][axis])]), axis)
    return [x.reshape(layouts[0])]


@rule("Concat(Slice(x, *_), *_)", phase=Phase.POLISH)
def transpose_instead_of_strided_slices(x: Value, out: Value) -> Value:
    """Joining every phase of a strided Slice moves space to depth, which one Transpose does."""
    parts = out.producer.inputs
    need(len(parts) >= 3, "it would take as many nodes")
    need(all(part.op == "Slice" and part.producer.inputs[0] is x for part in parts), "the sources differ")
    need(not any(part.is_shared for part in parts), "a Slice would stay")
    cuts, axis = [cuts_of(part.producer) for part in parts], axis_of(out.producer)
    strides = {place: cut.step for place, cut in cuts[0].items()}
    need(axis not in strides and min(strides.values()) > 1, "not all axes are strided")
    need(
        all({place: cut.step for place, cut in each.items()} == strides for each in cuts), "the steps differ"
    )
    small = parts[0].shape
    need(all(part.shape == small for part in parts), "the parts may differ in shape")
    need(
        all(small[place] * step == x.shape[place] for place, step in strides.items()), "a step may not divide"
    )
    order = _phase_order(strides, [{place: cut.start for place, cut in each.items()} for each in cuts])
    if (x.rank, axis, order) == (4, 1, (2, 3)) and strides[2] == strides[3] and x.dtype == TensorProto.FLOAT:
        return op.SpaceToDepth(x, blocksize=strides[2])
    shape: list[Size] = []
    blocks = []
    for place, size in enumerate(small):
        blocks.append(len(shape))
        shape += [size, strides[place]] if place in strides else [size]
    perm = [*blocks[:axis], *(blocks[place] + 1 for place in order), *blocks[axis:]]
    return reshape(op.Transpose(reshape(x, shape), perm=perm), out.shape)


def _phase_order(strides: dict[int, int], starts: list[dict[int, Size]]) -> tuple[int, ...]:
    """The strided axes, from the one whose start changes most slowly from part to part."""
    need(len(starts) == math.prod(strides.values()), "a phase is missing")
    for order in itertools.permutations(strides):
        phases = itertools.product(*(range(strides[axis]) for axis in order))
        if starts == [dict(zip(order, phase)) for phase in phases]:
            return order
    raise Declined("the phases are in no regular order")
