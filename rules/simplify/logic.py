"""Comparisons, boolean operators and Where."""

from onnx import TensorProto

from rewriter import Constant, Unshared, Value, need, op, rule

from ..analysis.cuts import is_dims
from ..analysis.observers import need_no_sign_of_zero
from ..analysis.repeats import expanded, is_ordinary, only_number

_OPPOSITE = {
    "Less": "GreaterOrEqual",
    "Greater": "LessOrEqual",
    "LessOrEqual": "Greater",
    "GreaterOrEqual": "Less",
}
_COMPARABLE = (TensorProto.INT32, TensorProto.INT64, TensorProto.FLOAT, TensorProto.DOUBLE)


@rule("Not(comparison := (Less | Greater | LessOrEqual | GreaterOrEqual)(a, b))")
def invert_comparison(a: Value, b: Value, comparison: Unshared) -> Value:
    """Without NaN, a negated comparison is the opposite comparison."""
    need(not a.bounds.may_be_nan and not b.bounds.may_be_nan, "an operand may be NaN")
    need(a.dtype in _COMPARABLE, "runtimes may lack the opposite for this type")
    return op.node(_OPPOSITE[comparison.producer.op], a, b)


@rule("Or(strict := (Less | Greater)(a, b), Equal(a, b))")
def join_comparisons(a: Value, b: Value, strict: Value) -> Value:
    """`a < b or a == b` is one comparison."""
    need(a.dtype in _COMPARABLE, "runtimes may lack the comparison for this type")
    return op.node(f"{strict.op}OrEqual", a, b)


@rule("And(inner := And(a, _), a)", "Or(inner := Or(a, _), a)")
def drop_repeated_condition(inner: Value) -> Value:
    """A condition that is already part of a conjunction or disjunction adds nothing to it."""
    return inner


@rule("(And | Or)(not_a := Not(a), not_b := Not(b))")
def negate_once(a: Value, b: Value, not_a: Unshared, not_b: Unshared, out: Value) -> Value:
    """`not a and not b` is `not (a or b)`, and the other way round."""
    return op.Not(op.Or(a, b) if out.op == "And" else op.And(a, b))


@rule("Equal(x, number)")
def drop_comparison_of_boolean(x: Value, number: int) -> Value | None:
    """Comparing a boolean, or the number cast from it, with 1 or 0 gives the boolean or its negation."""
    flag = x.producer.inputs[0] if x.op == "Cast" else x
    if flag.dtype != TensorProto.BOOL or number not in (0, 1):
        return None
    return flag if number else op.Not(flag)


@rule("Where(Not(condition), a, b)")
def swap_arms(condition: Value, a: Value, b: Value, out: Value) -> Value:
    """Where on a negated condition swaps its arms."""
    need_no_sign_of_zero(out)  # onnxruntime's Where turns -0.0 into 0.0, but only in its first arm
    return op.Where(condition, b, a)


@rule("Where(condition, a, b)")
def drop_decided_where(condition: Value, a: Value, b: Value, out: Value) -> Value | None:
    """Where with a known condition, or the same arm twice, is that arm."""
    choice = 1 if a is b else only_number(condition)
    if choice is None or is_dims(out):
        return None
    arm = a if choice else b
    need_no_sign_of_zero(out)
    return expanded(arm, out.shape)


@rule("Where(condition, Where(condition, a, _), b)", "Where(condition, a, Where(condition, _, b))")
def skip_repeated_where(condition: Value, a: Value, b: Value, out: Value) -> Value:
    """In an arm of Where, the same condition is already decided."""
    result: Value = op.Where(condition, a, b)
    need(result.shape == out.shape, "the arm that is never taken gives the shape")
    return result


@rule("Where(condition, 1, zero)")
def cast_instead_of_where(condition: Value, zero: Constant, out: Value) -> Value:
    """Choosing between 1 and 0 is a cast of the condition."""
    need(is_ordinary(out) and not any(zero.array.tobytes()), "the other arm is not a plain zero")
    need(condition.shape == out.shape, "an arm broadcasts the condition")
    return op.Cast(condition, to=out.dtype)
