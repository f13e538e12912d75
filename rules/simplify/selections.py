"""Comparisons and choices of integers that tf2onnx spells for runtimes that once lacked them."""

from __future__ import annotations

from onnx import TensorProto

from rewriter import Unshared, Value, need, op, rule

from ..analysis.repeats import SIGNED_TYPES

_EXACT_IN_FLOAT = 2**24
_INTEGER_COMPARISONS_OPSET = 11
_COMPARISON = "(Less | LessOrEqual | Greater | GreaterOrEqual | Equal)"


@rule(f"{_COMPARISON}(wide := Cast(x, **_), number)", f"{_COMPARISON}(number, wide := Cast(x, **_))")
def compare_integers(x: Value, wide: Unshared, number: float, out: Value) -> Value:
    """Integers need no cast to floats to be compared with a small whole number."""
    need(
        x.dtype in SIGNED_TYPES and wide.dtype == TensorProto.FLOAT, "it is not a cast of integers to float32"
    )
    need(abs(number) < _EXACT_IN_FLOAT and float(number).is_integer(), "the cast may round onto the number")
    need(op.opset >= _INTEGER_COMPARISONS_OPSET, "this opset compares only floats")
    return op.like(out.producer, *(x if each is wide else int(number) for each in out.producer.inputs))


@rule("(first := a * Cast(choice, **_)) + (second := b * Cast(Not(choice), **_))")
def choose_instead_of_masking(a: Value, b: Value, choice: Value, first: Unshared, second: Unshared) -> Value:
    """Integers times a mask, plus others times its opposite, are a choice between the two."""
    need(a.dtype in SIGNED_TYPES, "a float that is masked away may still make NaN")
    return op.Where(choice, a, b)
