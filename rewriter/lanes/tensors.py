"""The lanes of elementwise operators, views, reductions and indexing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..graph.nodes import Declined, Node
from ..operators import ELEMENTWISE, REDUCTIONS
from .lane import Lane, aligned, finds, known_axes, lane_of, listed_axes, other_axes


@finds("Identity PRelu", *ELEMENTWISE)
def _elementwise(node: Node, count: int | None = None, below: int | None = None) -> Iterator[Lane]:
    """Of the first `count` operands, on the axes ahead of `below`."""
    rank, indices = node.out.rank, range(len(node.inputs))[:count]
    broadcast = indices if node.op in ELEMENTWISE else indices[1:]
    for axis in range(rank)[:below]:
        yield lane_of(node, aligned(node, indices, axis, rank), axis, broadcast=broadcast)


@finds("CastLike Clip")
def _elementwise_in_first(node: Node) -> Iterator[Lane]:
    return _elementwise(node, count=1)


@finds("Dropout")
def _dropout(node: Node) -> Iterable[Lane]:
    training = node.operand(2)
    return _elementwise(node, count=1) if training is None or training.scalar == 0 else ()


@finds("QuantizeLinear DequantizeLinear")
def _quantization(node: Node) -> Iterable[Lane]:
    if node.attrs.get("block_size"):
        return other_axes(node, [node.attrs["axis"]], range(3))
    return other_axes(node, [] if node.inputs[1].facts.size == 1 else [node.attrs.get("axis", 1)])


@finds("Transpose")
def _transpose(node: Node) -> Iterator[Lane]:
    order = node.attrs.get("perm") or range(node.out.rank)[::-1]
    return (lane_of(node, {0: source}, axis) for axis, source in enumerate(order))


@finds("Unsqueeze")
def _unsqueeze(node: Node) -> Iterator[Lane]:
    added = {axis % node.out.rank for axis in known_axes(node.inputs[1])}
    kept = (axis for axis in range(node.out.rank) if axis not in added)
    return (lane_of(node, {0: source}, axis) for source, axis in enumerate(kept))


def _dropping(node: Node, used: Iterable[int], keeps_dims: bool) -> Iterator[Lane]:
    kept = list(other_axes(node, used))
    return (lane if keeps_dims else lane_of(node, {0: lane.results[0]}, i) for i, lane in enumerate(kept))


@finds("Squeeze", *REDUCTIONS)
def _reduction(node: Node) -> Iterable[Lane]:
    axes = listed_axes(node, 1, 0)
    if not axes and not node.attrs.get("noop_with_empty_axes"):
        return ()
    return _dropping(node, axes, node.attrs.get("keepdims", False))


@finds("ArgMax ArgMin")
def _arg_reduction(node: Node) -> Iterator[Lane]:
    return _dropping(node, [node.attrs["axis"]], node.attrs["keepdims"])


@finds("Softmax LogSoftmax Hardmax")
def _softmax(node: Node) -> Iterator[Lane]:
    rank, axis = node.inputs[0].rank, node.attrs["axis"]
    return other_axes(node, [axis] if node.operator.opset >= 13 else range(rank)[axis:])


@finds("LpNormalization Split TopK")
def _along_axis(node: Node) -> Iterator[Lane]:
    return other_axes(node, [node.attrs["axis"]])


@finds("Concat")
def _concat(node: Node) -> Iterator[Lane]:
    return other_axes(node, [node.attrs["axis"]], range(len(node.inputs)))


@finds("GatherElements ScatterElements Scatter")
def _by_element(node: Node) -> Iterator[Lane]:
    data, indices = node.inputs[:2]
    for lane in other_axes(node, [node.attrs["axis"]], range(3)):
        if data.shape[lane.results[0]] == indices.shape[lane.results[0]]:  # the indices may cover only a part
            yield lane


@finds("CumSum")
def _running_sum(node: Node) -> Iterator[Lane]:
    return other_axes(node, known_axes(node.inputs[1]))


@finds("Trilu")
def _triangle(node: Node) -> Iterator[Lane]:
    return other_axes(node, [-2, -1])


@finds("Slice")
def _slice(node: Node) -> Iterator[Lane]:
    if not isinstance(count := node.inputs[1].facts.size, int):
        raise Declined("the axes are unknown")
    return other_axes(node, listed_axes(node, 3, count))


@finds("Pad")
def _pad(node: Node) -> Iterator[Lane]:
    axes = listed_axes(node, 3, node.inputs[0].rank)
    pads = node.inputs[1].facts.contents or [None] * 2 * len(axes)
    return other_axes(node, [axis for axis, pad in zip(axes * 2, pads) if pad != 0])


@finds("Tile")
def _tile(node: Node) -> Iterator[Lane]:
    repeats = node.inputs[1].facts.contents or [None] * node.inputs[0].rank
    return other_axes(node, [axis for axis, count in enumerate(repeats) if count != 1])


@finds("LayerNormalization RMSNormalization")
def _layer_norm(node: Node) -> Iterator[Lane]:
    return _elementwise(node, below=node.attrs["axis"])


@finds("Gather")
def _gather(node: Node) -> Iterator[Lane]:
    rank, added = node.inputs[0].rank, node.inputs[1].rank
    axis = node.attrs["axis"] % rank
    yield from (lane_of(node, {0: own}, own) for own in range(axis))
    yield from (lane_of(node, {1: own}, axis + own) for own in range(added))
    yield from (lane_of(node, {0: own}, own + added - 1) for own in range(axis + 1, rank))


@finds("GatherND")
def _gather_nd(node: Node) -> Iterator[Lane]:
    shared = node.attrs.get("batch_dims", 0)
    for axis in range(node.inputs[1].rank - 1):
        yield lane_of(node, {0: axis, 1: axis} if axis < shared else {1: axis}, axis)


@finds("OneHot")
def _one_hot(node: Node) -> Iterator[Lane]:
    added = node.attrs["axis"] % node.out.rank
    return (lane_of(node, {0: own}, own + (own >= added)) for own in range(node.inputs[0].rank))
