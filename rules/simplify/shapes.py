"""Arithmetic on dims."""

from rewriter import Value, need, rule


@rule("Abs(x)")
def drop_abs_of_nonnegative(x: Value) -> Value:
    """Abs does nothing to values that cannot be negative, such as sums of dims."""
    need(x.is_nonnegative, "x may be negative")
    need(x.is_integer or x.bounds.low > 0, "x may be -0.0")
    return x
