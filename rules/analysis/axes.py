"""How each operator is spelled once the axes of its operands are in another order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from rewriter import ELEMENTWISE, VIEWS, Node, Size, Value, need, op, reshape

from .cuts import axis_of, integers_of, reduced_axes
from .index_maps import Factor, regroup
from .orders import Order, reordered

_JOINING = ("Concat", "GatherElements", "ScatterElements")
ALL_DATA = ELEMENTWISE | {"PRelu", *_JOINING}  # the others' data is their first operand
_KINDS_OF_REDUCE = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
REDUCTIONS = frozenset(["ArgMax", "ArgMin", *(f"Reduce{kind}" for kind in _KINDS_OF_REDUCE.split())])
SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
_SOFTMAX_ANY_AXIS_OPSET = 13
_FIRST_SPATIAL_AXIS = 2


class Move(NamedTuple):
    """A node in another layout."""

    data: list[Value]  # the operands that are reordered, after broadcasting has given them the full rank
    before: Order  # their order
    after: Order  # the results' order
    build: Callable[..., Any]  # makes the results of the reordered data


# Takes the node, an order, and whether that is the results' or else the data's. Declines if there is no move.
Mover: TypeAlias = Callable[[Node, Order, bool], Move]
MOVERS: dict[str, Mover] = {}


def _moves(*ops: str) -> Callable[[Mover], Mover]:
    def register(mover: Mover) -> Mover:
        MOVERS.update(dict.fromkeys(ops, mover))
        return mover

    return register


def _same_rank(node: Node, order: Order, *settings: Any, count: int = 1, **attributes: Any) -> Move:
    """The first `count` operands are data, and these further operands and attributes replace the others.

    An operand that takes a new node is given as the function that makes it.
    """
    need(all(op.is_available(x) for x in settings if isinstance(x, Value)), "an operand is computed later")
    outputs = len(node.outputs)

    def build(*data: Value) -> Any:
        operands = [*data, *(x() if callable(x) else x for x in settings)]
        return op.node(node.op, *operands, outputs=outputs, **{**node.attrs, **attributes})

    return Move(node.inputs[:count], order, order, build)


def _new_axes(axes: Sequence[int], order: Order) -> list[int]:
    return [order.index(axis % len(order)) for axis in axes]


def _without(axes: Sequence[int], order: Order) -> Order:
    left = [axis for axis in order if axis not in axes]
    return tuple(map(sorted(left).index, left))


def _need_spatial(axes: Sequence[int], order: Order) -> None:
    """Kernels for images work only behind the batch and the channels."""
    need(min(_new_axes(axes, order), default=_FIRST_SPATIAL_AXIS) >= _FIRST_SPATIAL_AXIS, "it is no image")


@_moves(*ELEMENTWISE, "PRelu")
def _elementwise(node: Node, order: Order, of_results: bool) -> Move:
    need(node.out.rank == len(order), "the operand is broadcast to more axes")
    return _same_rank(node, order, count=len(node.inputs))


@_moves("Clip")
def _clip(node: Node, order: Order, of_results: bool) -> Move:
    return _same_rank(node, order, *node.inputs[1:])


@_moves("QuantizeLinear", "DequantizeLinear")
def _quantization(node: Node, order: Order, of_results: bool) -> Move:
    need(not node.attrs.get("block_size"), "the scales have a layout of their own")
    by_axis = {} if node.inputs[1].facts.size == 1 else {"axis": order.index(axis_of(node))}
    return _same_rank(node, order, *node.inputs[1:], **by_axis)


@_moves(*_JOINING)
def _all_along_axis(node: Node, order: Order, of_results: bool) -> Move:
    return _same_rank(node, order, count=len(node.inputs), axis=order.index(axis_of(node)))


@_moves("Split", "TopK", "LpNormalization", *SOFTMAXES)
def _first_along_axis(node: Node, order: Order, of_results: bool) -> Move:
    axis = axis_of(node)
    if node.op in SOFTMAXES and op.opset < _SOFTMAX_ANY_AXIS_OPSET:
        need(min(order[axis:]) == axis, "this opset takes all later axes as one")
        return _same_rank(node, order, axis=axis)
    return _same_rank(node, order, *node.inputs[1:], axis=order.index(axis))


@_moves("Gather")
def _gather(node: Node, order: Order, of_results: bool) -> Move:
    indices, axis = node.inputs[1], axis_of(node)
    need(indices.rank == 1 or not (indices.rank or of_results), "nothing says where the indices' axes go")
    move = _same_rank(node, order, indices, axis=order.index(axis))
    return move if indices.rank else move._replace(after=_without([axis], order))


@_moves("MatMul", "LayerNormalization", "RMSNormalization")
def _on_rows(node: Node, order: Order, of_results: bool) -> Move:
    """The axes ahead of those that it works on may be in any order."""
    weights, rank = node.inputs[1:], node.inputs[0].rank
    first = rank - 1 if node.op == "MatMul" else axis_of(node)
    need(len(order) == rank and order[first:] == tuple(range(first, rank)), "the rows would move")
    ranks = [2] if node.op == "MatMul" else range(rank - first + 1)
    need(
        all(weight is None or weight.rank in ranks for weight in weights),
        "the weights differ from row to row",
    )
    return _same_rank(node, order, *weights)


@_moves("CumSum")
def _running_sum(node: Node, order: Order, of_results: bool) -> Move:
    return _same_rank(node, order, _new_axes(integers_of(node.inputs[1]), order)[0])


@_moves("Slice")
def _slice(node: Node, order: Order, of_results: bool) -> Move:
    starts, ends, listed = node.inputs[1], node.inputs[2], node.operand(3)
    need(isinstance(starts.facts.size, int), "the axes are not known")
    axes = range(starts.facts.size) if listed is None else integers_of(listed)
    return _same_rank(node, order, starts, ends, _new_axes(axes, order), node.operand(4))


@_moves("Pad")
def _pad(node: Node, order: Order, of_results: bool) -> Move:
    pads, listed, rank = node.inputs[1], node.operand(3), len(order)
    axes = range(rank) if listed is None else integers_of(listed)
    if node.attrs["mode"] != "constant":
        _need_spatial([axis for axis, amount in zip([*axes, *axes], pads.contents) if amount != 0], order)
    if listed is not None:
        return _same_rank(node, order, pads, node.operand(2), _new_axes(axes, order))
    return _same_rank(node, order, _picked(pads, (*order, *(rank + axis for axis in order))), node.operand(2))


@_moves("Tile", "Expand")
def _repetition(node: Node, order: Order, of_results: bool) -> Move:
    need(node.out.rank == len(order), "it adds axes")
    counts = node.inputs[1]
    if counts.shape == (len(order),):
        return _same_rank(node, order, _picked(counts, order))
    return _same_rank(
        node, order, reordered((1,) * (len(order) - len(counts.contents)) + counts.contents, order)
    )


def _picked(vector: Value, places: Order) -> Any:
    """These elements of an operand that has a number for each axis."""
    contents = vector.facts.contents
    if contents is not None and None not in contents:
        return reordered(contents, places)
    return functools.partial(op.Gather, vector, places) if op.is_available(vector) else vector


@_moves("Resize")
def _resize(node: Node, order: Order, of_results: bool) -> Move:
    x, attrs, sizes = node.inputs[0], node.attrs, node.operand(3)
    need(attrs.get("coordinate_transformation_mode") not in (None, "tf_crop_and_resize"), "it has a region")
    need(attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch", "the sizes are only limits")
    axes = [axis % x.rank for axis in attrs.get("axes") or range(x.rank)]
    by_size = sizes is not None and sizes.facts.size != 0
    given = dict(zip(axes, sizes.contents if sizes and by_size else node.inputs[2].array.tolist()))
    idle: Sequence[Size] = x.shape if by_size else (1,) * x.rank
    _need_spatial([axis for axis in axes if given[axis] != idle[axis]], order)
    moved = [given.get(axis, idle[axis]) for axis in order]
    settings = (node.inputs[2], moved) if by_size else ([float(scale) for scale in moved],)
    return _same_rank(node, order, node.inputs[1], *settings, axes=None)


@_moves(*REDUCTIONS)
def _reduction(node: Node, order: Order, of_results: bool) -> Move:
    axes, keeps_dims = reduced_axes(node), node.attrs["keepdims"]
    need(axes and (keeps_dims or not of_results), "nothing says where the reduced axes go")
    moved = sorted(_new_axes(axes, order))
    move = _same_rank(node, order, axis=moved[0]) if "axis" in node.attrs else _same_rank(node, order, moved)
    return move if keeps_dims else move._replace(after=_without(axes, order))


@_moves(*VIEWS)
def _view(node: Node, order: Order, of_results: bool) -> Move:
    x, out = node.inputs[0], node.out
    other = _across_view(out.shape, x.shape, order) if of_results else _across_view(x.shape, out.shape, order)
    need(other is not None, "the view joins axes that the order parts")
    assert other is not None
    before, after = (other, order) if of_results else (order, other)
    return Move([x], before, after, lambda moved: [reshape(moved, reordered(out.shape, after))])


@functools.lru_cache(maxsize=1024)  # every layer of a network asks the same
def _across_view(known: tuple[Size, ...], other: tuple[Size, ...], order: Order) -> Order | None:
    """The order of the shape `other` that lists the elements as `order` does for the shape `known`."""
    factors = [Factor(size, (order.index(axis),)) for axis, size in enumerate(known) if size != 1]
    if not factors or (axes := regroup(factors, other)) is None:
        return None
    places = {axis: parts[0].place or () for axis, parts in enumerate(axes) if parts}
    units = [(order.index(axis),) for axis, size in enumerate(known) if size == 1]
    if len(units) == len(other) - len(places):  # unit axes that the view only hands on keep their places
        places |= zip((axis for axis in range(len(other)) if axis not in places), units)

    def place(axis: int) -> tuple[int, ...]:
        """Another unit axis stays behind its neighbour, which it may go on to repeat."""
        return places.get(axis) or (place(axis - 1) if axis else ())

    result = tuple(sorted(range(len(other)), key=place))
    listed = [factor.place or () for axis in result for factor in axes[axis]]
    return result if listed == sorted(listed) else None
