"""Runs of Transposes and views, and moving them across other operators where that lets them cancel."""

from __future__ import annotations

from collections.abc import Callable

from rewriter import ELEMENTWISE, VIEWS, Ints, Node, Phase, Unshared, Value, need, op, product, reshape, rule

from ..analysis.cuts import order_of
from ..analysis.index_maps import IndexMap, broadcast_across_view, index_maps
from ..analysis.observers import need_no_rounding_of_scores

MAX_REGION = 16


@rule("Transpose((Transpose | View)(*_), *_)", "View(Transpose(*_), *_)")
def merge_layout_run(out: Value) -> Value | None:
    """Any run of Transposes and views is at most a Reshape, a Transpose and a Reshape, and often less."""
    best: tuple[int, IndexMap] | None = None
    for index_map, run in index_maps(out):
        if len(run) > 1:
            removed = _dying(run)
            gain = len(removed) - index_map.cost
            # Skipping a Transpose that others still need is no loss if this was a Transpose as well.
            is_shortcut = gain == 0 and index_map.cost == 1 and out.op == "Transpose"
            if (gain > 0 or is_shortcut) and (best is None or gain > best[0]):
                best = gain, index_map
    return best and best[1].build()


def _dying(run: list[Value]) -> list[Value]:
    """The end of a run that nothing else needs."""
    last_shared = max((index for index, value in enumerate(run[:-1]) if value.is_shared), default=-1)
    return run[last_shared + 1 :]


@rule("Transpose(x, perm=_)")
def transpose_of_unit_axes(x: Value, out: Value) -> Value:
    """A Transpose that moves only unit axes is a view, or nothing."""
    moved = [axis for axis in order_of(out.producer) if x.shape[axis] != 1]
    need(moved == sorted(moved), "it reorders elements")
    result = reshape(x, out.shape)
    need(
        result is x or all(value.is_constant for value in result.producer.inputs[1:]),
        "the view would be dynamic",
    )
    return result


@rule("Reduce(moved := Transpose(x, perm=_), axes, keepdims=0)")
def reduce_without_transpose(x: Value, moved: Unshared, axes: Ints, out: Value) -> Value:
    """A reduction needs no Transpose ahead of it if the axes that it keeps stay in order."""
    perm = order_of(moved.producer)
    reduced = sorted(perm[axis] for axis in axes)
    kept = [axis for axis in perm if axis not in reduced]
    need(axes and kept == sorted(kept), "the kept axes change their order")
    need(
        min(axes) >= 0 or all(size > 0 for size in x.shape),
        "onnxruntime ignores negative axes of empty tensors",
    )
    return op.like(out.producer, x, reduced)


@rule("Broadcasting(a := Transpose(x, perm=_), b := Transpose(y, perm=_), **_)", phase=Phase.POLISH)
def transpose_result_once(a: Unshared, x: Value, b: Unshared, y: Value, out: Value) -> Value:
    """Two operands with the same Transpose are combined first and transposed once."""
    need(a is not b and order_of(a.producer) == order_of(b.producer), "the permutations differ")
    need(out.shape in (a.shape, b.shape), "the result is larger than the operands")
    ordered = [x if value is a else y for value in out.producer.inputs]
    return op.Transpose(op.like(out.producer, *ordered), perm=order_of(a.producer))


@rule("(Transpose | View)(inner := (Elementwise | Clip | Softmax)(*_), *_)", phase=Phase.POLISH)
def cancel_layout_across_elementwise(inner: Unshared, out: Value) -> Value:
    """A Transpose or a view moves up through elementwise operators if it meets its inverse there."""
    is_view = out.op in VIEWS
    keeps_rows = is_view and inner.shape[-1:] == out.shape[-1:] and op.opset >= 13
    region, leaves = _region(inner, keeps_rows)
    need(region, "the operator depends on the layout")
    if is_view:
        if any(user.op in VIEWS for user in out.users):
            need_no_rounding_of_scores(inner, out)
        move: Callable[[Value], Value] = lambda x: broadcast_across_view(x, inner.shape, out.shape)  # noqa: E731
        inverses = [x for x in leaves if x.op in VIEWS and x.producer.inputs[0].facts.shape == out.shape]
    else:
        perm = order_of(out.producer)
        move = lambda x: op.Transpose(reshape(x, (1,) * (out.rank - x.rank) + x.shape), perm=perm)  # noqa: E731
        transposed = [x for x in leaves if x.op == "Transpose" and x.rank == out.rank]
        inverses = [x for x in transposed if [order_of(x.producer)[axis] for axis in perm] == sorted(perm)]
    inverses = [x for x in inverses if x.shape == inner.shape]
    need(inverses, "no operand has the inverse layout")
    moved = {x: x.producer.inputs[0] for x in inverses}
    moved |= {x: x if x.shape in ((), (1,) * min(out.rank, 1)) else move(x) for x in leaves if x not in moved}
    removed = 1 + sum(all(user in region for user in x.users) for x in inverses)
    added = sum(_new_nodes(moved[x], x) for x in leaves if x not in inverses)
    need(added < removed, "the other operands would need as many new nodes")
    for node in region:
        attributes = {"axis": -1} if node.op == "Softmax" else node.attrs
        moved[node.out] = op.node(node.op, *(x and moved[x] for x in node.inputs), **attributes)
    need(moved[inner].shape == out.shape, "the shape of the result is not certain")
    return moved[inner]


def _region(last: Value, with_softmax: bool) -> tuple[list[Node], list[Value]]:
    """The elementwise nodes of one shape that serve only `last`, in topological order, and their other operands."""
    region: list[Node] = []
    frontier = [last]
    while len(region) < MAX_REGION:
        for value in frontier:
            node = value.node
            if (
                node is None
                or value.is_constant
                or value.facts.shape != last.shape
                or len(value.uses) > MAX_REGION
            ):
                continue
            is_rowwise = with_softmax and node.op == "Softmax" and node.attrs["axis"] in (-1, last.rank - 1)
            is_own = value is last or all(user in region for user in value.users)
            if is_own and (is_rowwise or node.op in ELEMENTWISE or node.op == "Clip"):
                break
        else:
            break
        region.append(node)
        frontier = list(
            dict.fromkeys(x for x in (*frontier, *node.inputs) if x is not None and x is not value)
        )
    return region[::-1], frontier


def _new_nodes(moved: Value, source: Value) -> int:
    """How many nodes lie between the two. Those on constants are folded, but must not copy a weight."""
    count = 0
    while moved is not source:
        need(not source.is_constant or moved.op != "Tile", "a constant would grow")
        count, moved = count + 1, moved.producer.inputs[0]
    return 0 if source.is_constant and (not source.is_shared or product(source.shape) == 1) else count
