"""Compute only what is read."""

from __future__ import annotations

from rewriter import Declined, Phase, Unshared, Value, need, product, reshape, rule

from ..analysis.cuts import LAYOUTS, cuts_of, is_dims, sliced
from ..analysis.rows import Place, Rows, Step, rows_read, steps_up

COSTLY = frozenset(
    """Attention Conv ConvInteger ConvTranspose Einsum Gemm MatMul MatMulInteger QLinearConv QLinearMatMul
    com.microsoft::MatMulNBits com.microsoft::MultiHeadAttention""".split()
)
# Rows that pass only these gain little, and two cuts would pass each other without end.
COPYING = LAYOUTS | {"Concat", "Gather", "GatherElements", "GatherND", "Pad", "Slice", "Split", "Tile"}


@rule("(Slice | Gather)(x, *_)", group="products", phase=Phase.POLISH)
def cut_before_multiplying(x: Unshared, out: Value) -> Value:
    """A Slice or a Gather moves up through all that works row by row, so that other rows are not computed."""
    need(x.node and not is_dims(out), "nothing is computed for it")
    node = out.producer
    for axis, rows in rows_read(node).items():
        if node.op == "Gather":
            return reshape(_only(rows, (x, axis), drops_axis=out.rank < x.rank), out.shape)
        others = {other: cut for other, cut in cuts_of(node).items() if other != axis}
        try:
            return sliced(_only(rows, (x, axis), extra=bool(others)), others)
        except Declined:
            continue
    raise Declined("no work would be saved")


def _only(rows: Rows, start: Place, drops_axis: bool = False, extra: bool = False) -> Value:
    """These rows of a value, computed from those of earlier ones. `extra` says that a node has to follow."""
    steps: list[Step] = []
    costly, best = 0, None
    for step, cuts in steps_up(start, rows):
        steps.append(step)
        costly += step.node.op in COSTLY
        if drops_axis and not step.can_lose_the_axis:
            drops_axis, extra = False, True
        if step.node.op in COPYING or not (costly or len(cuts) + extra <= 1):
            continue
        copies_no_more = len(cuts) <= 1 and all(product(x.shape) <= product(start[0].shape) for x, _ in cuts)
        if (rows.are_few or copies_no_more) and (best is None or (costly, -len(cuts)) >= best[0]):
            best = (costly, -len(cuts)), len(steps), drops_axis
    if best is None:
        raise Declined("no work would be saved")
    _, count, drops_axis = best
    rows, parts = rows if drops_axis else rows.keeping_the_axis(), {}
    for step in reversed(steps[:count]):
        for index, axis in step.operands.items():
            if (place := (step.node.inputs[index], axis)) not in parts:
                parts[place] = rows.of(*place)
        parts[step.node.out, step.axis] = step.on(parts)
    return parts[start]
