"""Expand, Tile and ConstantOfShape: repeat as late as possible, or leave it to broadcasting."""

from rewriter import Constant, Phase, Unshared, Value, need, op, rule

from ..analysis.cuts import is_dims, order_of
from ..analysis.repeats import expanded, growing_target, is_fill, is_ordinary, unexpanded

_REPEATED = "(repeated := (Expand | ConstantOfShape)(*_))"
_OPERAND_IS_REPEATED = (
    f"Broadcasting({_REPEATED}, *_)",
    f"Broadcasting(_, {_REPEATED}, *_)",
    f"Where(_, _, {_REPEATED})",
)


def _without(repeated: Value, out: Value) -> Value:
    """The operator of `out` on the value that `repeated` repeats."""
    if out.op in ("Div", "Mod") and not out.is_float:
        need(out.producer.inputs[1].bounds.low > 0, "it may divide by a zero that was expanded away")
    source = unexpanded(repeated)
    result: Value = op.like(out.producer, *(source if x is repeated else x for x in out.producer.inputs))
    return result


@rule(*_OPERAND_IS_REPEATED)
def leave_to_broadcasting(repeated: Value, out: Value) -> Value:
    """An operand need not be expanded to a shape that the other operands give anyway."""
    need(not is_dims(out), "dims are planned")
    result = _without(repeated, out)
    need(result.shape == out.shape, "the other operands may not give the shape")
    return result


@rule(*_OPERAND_IS_REPEATED, f"(Unary | Clip)({_REPEATED}, *_)")
def expand_afterwards(repeated: Value, out: Value) -> Value:
    """An elementwise operator works on the smaller tensor, and its result is expanded."""
    need(not is_dims(out), "dims are planned")
    need(not repeated.is_shared or is_fill(unexpanded(repeated)), "the Expand would stay")
    need(is_ordinary(out), "runtimes may not expand this type")
    need(out.op != "Cast" or is_ordinary(repeated), "a string that is never read may be no number")
    result = _without(repeated, out)
    is_folded = all(x is repeated or x is None or x.is_constant for x in out.producer.inputs)
    need(not repeated.is_shared or (is_folded and result.facts.size == 1), "the ConstantOfShape would stay")
    padded = (1,) * (out.rank - result.rank) + result.shape
    need(all(small in (1, size) for small, size in zip(padded, out.shape)), "the dims may differ")
    need(padded != out.shape, "the result would be no smaller")
    return op.Expand(result, repeated.producer.inputs[-1])


@rule("Expand(x, target)")
def fill_instead_of_expand(x: Constant, target: Value, out: Value) -> Value:
    """Expanding one constant number is a ConstantOfShape."""
    need(is_fill(x) and not is_dims(out), "it is not one plain number")
    need(x.rank == 0 or x.rank <= target.shape[0], "the constant adds axes")
    return op.ConstantOfShape(target, value=x.array.reshape(1))


@rule("(View | Transpose | Slice | Expand | Tile)(fill := ConstantOfShape(*_), *_)")
def fill_final_shape(fill: Value, out: Value) -> Value:
    """Rearranging a tensor of one number gives a tensor of that number."""
    need(not is_dims(out), "dims are planned")
    return expanded(unexpanded(fill), out.shape)


@rule("Expand(inner := Expand(x, _), _)")
def merge_expands(x: Value, inner: Unshared, out: Value) -> Value:
    """Two Expands are one."""
    need(not is_dims(out), "dims are planned")
    return expanded(x, out.shape)


@rule("Expand(x, target)", phase=Phase.POLISH)
def settle_expand_target(x: Value, target: Value, out: Value) -> Value:
    """With 1 for each dim that stays, the target of an Expand may be a constant, or the Expand a reshape."""
    need(not is_dims(out), "dims are planned")
    growth = growing_target(x.shape, out.shape)
    need(all(isinstance(size, int) for size in growth), "a dynamic dim grows")
    need(not target.is_constant or set(growth) == {1}, "the target is a constant already")
    return expanded(x, out.shape)


@rule("Tile(x, repeats)")
def expand_instead_of_tile(x: Value, repeats: Value, out: Value) -> Value:
    """Repeating only unit axes is an Expand, which broadcasting can absorb."""
    need(is_ordinary(x), "runtimes may not expand this type")
    need(not is_dims(out), "dims are planned")
    need(all(1 in pair for pair in zip(x.shape, repeats.contents)), "a longer axis is repeated")
    return op.Expand(x, repeats)


@rule("Transpose(tiled := Tile(x, repeats), perm=_)")
def transpose_before_tiling(x: Constant, tiled: Unshared, repeats: Value, out: Value) -> Value:
    """A constant is transposed once, ahead of the Tile that repeats it."""
    need(not x.is_shared, "the constant would be stored twice")
    order = order_of(out.producer)
    return op.Tile(op.Transpose(x, perm=order), [repeats.contents[axis] for axis in order])


@rule("MatMul(repeated := Expand(x, _), _)", "MatMul(_, repeated := Expand(x, _))")
def leave_batch_to_matmul(x: Value, repeated: Value, out: Value) -> Value:
    """MatMul broadcasts its operands' batch axes by itself."""
    need(x.rank >= 2 and x.shape[-2:] == repeated.shape[-2:], "the matrices themselves grow")
    result = _without(repeated, out)
    need(result.shape == out.shape, "the other operand may not give the batch")
    return result
