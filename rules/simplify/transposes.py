"""Runs of Transposes and views, and views that cancel across other operators."""

from __future__ import annotations

from rewriter import ELEMENTWISE, VIEWS, Ints, Node, Phase, Unshared, Value, need, op, product, reshape, rule

from ..analysis.cuts import axis_of, order_of
from ..analysis.index_maps import IndexMap, broadcast_across_view, index_maps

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


@rule("Transpose(wide := Unsqueeze(x, added), perm=_)", phase=Phase.POLISH)
def transpose_before_unsqueezing(x: Value, wide: Unshared, added: Ints, out: Value) -> Value:
    """The input of a residual block is transposed as it is, so that the sum can take that layout too."""
    need(any(user.op == "Add" for user in x.users), "nothing else could use the Transpose")
    kept = [axis for axis in range(wide.rank) if axis not in {axis % wide.rank for axis in added}]
    order = order_of(out.producer)
    moved = op.Transpose(x, perm=[kept.index(axis) for axis in order if axis in kept])
    return op.Unsqueeze(moved, [place for place, axis in enumerate(order) if axis not in kept])


@rule("Split(stack := Transpose(*_), *_)", phase=Phase.POLISH)
def split_without_stacking(stack: Unshared, outs: list[Value]) -> dict[Value, Value] | None:
    """Parts that are stacked only to be taken apart and squeezed are cut from an axis that they have anyway."""
    axis = axis_of(outs[0].producer)
    shape = (*stack.shape[:axis], *stack.shape[axis + 1 :])
    need(len(outs) == stack.shape[axis] and all(len(part.uses) == 1 for part in outs), "it is not unstacked")
    squeezed = [part.users[0] for part in outs]
    need(all(node.op in VIEWS and node.out.shape == shape for node in squeezed), "a part keeps its axis")
    others = [other for other in range(stack.rank) if other != axis]
    for place, size in enumerate(shape):
        if isinstance(size, int):
            beside = op.Transpose(stack, perm=[*others[:place], axis, *others[place:]])
            joined = reshape(beside, (*shape[:place], len(outs) * size, *shape[place + 1 :]))
            for index_map, run in index_maps(joined):
                if len(run) > 2 and index_map.cost <= len(_dying(run)) - 2:
                    parts = op.Split(index_map.build(), [size] * len(outs), axis=place, outputs=len(outs))
                    return {node.out: part for node, part in zip(squeezed, parts)}
    return None


@rule("View(inner := (Elementwise | Clip | Softmax)(*_), *_)", phase=Phase.POLISH)
def cancel_layout_across_elementwise(inner: Unshared, out: Value) -> Value:
    """A view moves up through elementwise operators if it meets its inverse there."""
    region, leaves = _region(inner, with_softmax=inner.shape[-1:] == out.shape[-1:] and op.opset >= 13)
    need(region, "the operator depends on the layout")
    inverses = [x for x in leaves if x.op in VIEWS and x.producer.inputs[0].facts.shape == out.shape]
    inverses = [x for x in inverses if x.shape == inner.shape]
    need(inverses, "no operand has the inverse layout")
    moved = {x: x.producer.inputs[0] for x in inverses}
    for x in leaves:
        if x not in moved:
            is_scalar = x.shape in ((), (1,) * min(out.rank, 1))
            moved[x] = x if is_scalar else broadcast_across_view(x, inner.shape, out.shape)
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
