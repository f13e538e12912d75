"""Grouped-query attention without copies of the keys and values, and without any fused operator."""

from __future__ import annotations

from rewriter import Phase, Value, need, op, product, reshape, rule

from ..analysis.attention_blocks import without_scale
from ..analysis.index_maps import IndexMap, index_map, joined

MIN_MOVED_SCALE = 1 / 32  # that of heads 1024 wide


def without_repeated_heads(x: Value) -> Value | None:
    """If each matrix of `x` stands several times in a row on the third axis from the end: `x` with each once."""
    if x.rank < 3 or x.node is None:
        return None
    layout = index_map(x, through_repeats=True)
    axes = layout.axes()
    if not axes or not axes[-3] or axes[-3][-1].place is not None:
        return None
    axes[-3].pop()
    factors = [factor for axis in axes for factor in axis]
    if any(factor.place is None for factor in factors):
        return None
    shape = tuple(product(factor.size for factor in axis) for axis in axes)
    return IndexMap(layout.source, joined(factors), shape).build()


@rule("MatMul(a, b := (View | Transpose | Expand | Mul | Div)(*_))", phase=Phase.POLISH)
def group_query_heads(a: Value, b: Value, out: Value) -> Value | None:
    """Matrices that meet copies of one matrix are stacked into one, so that nothing is copied."""
    repeated, scale = without_scale(b)
    if a.rank < 3 or a.shape[-3:-2] != b.shape[-3:-2] or (once := without_repeated_heads(repeated)) is None:
        return None
    need(MIN_MOVED_SCALE <= scale <= 1, "the other operand may overflow or underflow if it is scaled")
    *leading, heads, rows, width = a.shape
    count = once.shape[-3]
    need(isinstance(heads, int) and isinstance(count, int), "the number of heads is dynamic")
    scaled = a if repeated is b else op.Mul(a, scale)
    return reshape(
        op.MatMul(reshape(scaled, (*leading, count, heads // count * rows, width)), once), out.shape
    )
