"""Residuals ahead of a LayerNormalization, for runtimes that would join the two into a slower kernel."""

from rewriter import Phase, Unshared, Value, need, op, rule


@rule("LayerNormalization(total := Add(a, b), *rest, **_)", phase=Phase.POLISH, on_request=True)
def sum_residual_before_normalization(
    total: Unshared, a: Value, b: Value, rest: list[Value | None], out: Value
) -> Value:
    """A residual that only a LayerNormalization reads is a Sum, which runtimes do not fuse with it."""
    need(not a.is_constant and not b.is_constant and a.shape == b.shape, "it is not a residual")
    need(total.rank == 3, "only sequences are fused")
    return op.like(out.producer, op.Sum(a, b), *rest)
