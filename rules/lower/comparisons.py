"""Comparisons and boolean operators in terms of each other."""

from __future__ import annotations

import functools
import math

from onnx import TensorProto

from rewriter import Value, op

from . import lowering


@lowering("IsNaN(x)")
def lower_is_nan(x: Value) -> Value:
    """Only NaN differs from itself."""
    return op.Not(op.Equal(x, x))


@lowering("IsInf(x, detect_negative=negative, detect_positive=positive)")
def lower_is_inf(x: Value, negative: int, positive: int) -> Value:
    """IsInf compares with infinity."""
    if not negative and not positive:
        return op.Less(x, x)
    return op.Equal(op.Abs(x) if negative and positive else x, math.inf if positive else -math.inf)


@lowering("(LessOrEqual | GreaterOrEqual)(a, b)")
def lower_weak_comparison(a: Value, b: Value, out: Value) -> Value:
    """`a <= b` is `not a > b`, unless one of them is NaN."""
    low, high = (a, b) if out.op == "LessOrEqual" else (b, a)
    if a.bounds.may_be_nan or b.bounds.may_be_nan:
        return op.Or(op.Less(low, high), op.Equal(low, high))
    return op.Not(op.Greater(low, high))


@lowering("(Less | Greater)(a, b)")
def mirror_comparison(a: Value, b: Value, out: Value) -> Value:
    """`a < b` is `b > a`."""
    return op.Greater(b, a) if out.op == "Less" else op.Less(b, a)


@lowering("Equal(a, b)")
def lower_equality(a: Value, b: Value) -> Value:
    """Two numbers are equal if neither is less, and neither is NaN."""
    if a.dtype == TensorProto.BOOL:
        return op.Not(op.Xor(a, b))
    tests = [_is_number(x) for x in dict.fromkeys((a, b)) if x.bounds.may_be_nan]
    if a is not b or not tests:
        tests.append(op.Not(op.Or(op.Less(a, b), op.Greater(a, b))))
    return functools.reduce(op.And, tests)


def _is_number(x: Value) -> Value:
    """Only NaN is neither below 1 nor above 0."""
    return op.Or(op.Less(x, 1), op.Greater(x, 0))


@lowering("Xor(a, b)")
def lower_exclusive_or(a: Value, b: Value) -> Value:
    """Xor is either but not both."""
    return op.And(op.Or(a, b), op.Not(op.And(a, b)))


@lowering("(And | Or)(a, b)")
def lower_by_de_morgan(a: Value, b: Value, out: Value) -> Value:
    """And and Or are each other between negations."""
    return op.Not(op.node("Or" if out.op == "And" else "And", op.Not(a), op.Not(b)))
