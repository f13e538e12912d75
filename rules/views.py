"""Reshape, Squeeze, Unsqueeze and Flatten."""

from rewriter import Value, need, op, reshape, rule


@rule("View(View(x, *_), *_)")
def merge_reshapes(x: Value, out: Value) -> Value:
    """Reach the final shape in one step, or in none."""
    return reshape(x, out.shape)
