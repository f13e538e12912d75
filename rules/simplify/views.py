"""Reshape, Squeeze, Unsqueeze and Flatten: operators that keep the elements in their order."""

from rewriter import Dim, Value, need, op, reshape, rule


@rule("View(View(x, *_), *_)")
def merge_reshapes(x: Value, out: Value) -> Value:
    """Reach the final shape in one step, or in none."""
    return _if_plain(reshape(x, out.shape), out)


def _if_plain(view: Value, original: Value) -> Value:
    """A target must not need much arithmetic that the original did without, such as a division for its -1."""
    if view.op == "Reshape" and original.op == "Reshape":
        known = {*original.producer.inputs[0].shape, *(original.producer.inputs[1].facts.contents or ())}
        new = [size for size in view.producer.inputs[1].facts.contents or () if size not in known]
        need(
            all(size.complexity <= 4 for size in new if isinstance(size, Dim)), "the target is too intricate"
        )
    return view


@rule("Reshape(View(x, *_), target, allowzero=allowzero)")
def skip_view_before_reshape(x: Value, target: Value, allowzero: int | None) -> Value:
    """A Reshape that copies no dim does not care for its operand's shape, even if its target is not known."""
    bounds = target.bounds
    has_no_zero = bounds.low > 0 or all(
        size is not None and (size > 0 or size < 0) for size in target.facts.contents or [0]
    )
    need(allowzero or has_no_zero, "a 0 in the target may copy a dim")
    return op.Reshape(x, target, allowzero=allowzero)


@rule("Reshape(x, target, allowzero=allowzero)")
def simplify_reshape_target(x: Value, target: Value, allowzero: int | None, out: Value) -> Value | None:
    """A computed target becomes a constant where 0 and -1 can say it safely, and else is taken literally."""
    if (numbers := target.facts.ints) is not None:
        return op.Reshape(x, target) if allowzero and 0 not in numbers else None
    if allowzero and -1 in target.contents and all(size == -1 or size > 0 for size in target.contents):
        return op.Reshape(x, target)
    result = _if_plain(reshape(x, out.shape), out)
    if result.op == "Reshape" and not result.producer.inputs[1].is_constant:
        # The -1 spares computing a product, unless it has to go because of allowzero.
        is_worth_it = allowzero or all(
            isinstance(size, int) for size, entry in zip(out.shape, target.contents) if entry == -1
        )
        has_copies = 0 in target.contents and not allowzero
        is_new = target.contents != out.shape or result.producer.attrs.get("allowzero") != allowzero
        need(is_worth_it and is_new and not has_copies, "the target is as simple as it gets")
    return result
