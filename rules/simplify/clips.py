"""Clip, Relu, Min and Max. Between 0.0 and -0.0, each of them picks in a way of its own."""

import math
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from rewriter import Constant, Declined, Unshared, Value, need, op, rule

from ..analysis.cuts import is_dims
from ..analysis.observers import need_no_sign_of_zero
from ..analysis.repeats import is_ordinary

_CLIPPED_TYPES = (TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64)
_TYPED_CLIP_OPSET = 12


class Clamp(NamedTuple):
    """`min(max(x, low), high)`, with `low <= high`."""

    x: Value
    low: float
    high: float


def clamp_of(value: Value) -> Clamp:
    """What a Relu, Clip, Min or Max with constant limits does. Declines for any other limits."""
    node = value.producer
    x = node.inputs[0]
    need(is_ordinary(value), "the type is unusual")
    if node.op == "Relu":
        return Clamp(x, 0, math.inf)
    if node.op == "Clip":
        # An omitted limit is the largest finite number, to which infinities are clamped.
        largest = float(np.finfo(helper.tensor_dtype_to_np_dtype(x.dtype)).max) if x.is_float else math.inf
        if x.dtype == TensorProto.FLOAT16 and node.operator.as_attributes:  # the attributes are float32
            largest = math.inf
        low, high = (node.operand(index) for index in (1, 2))
        top = largest if high is None else _number(high)
        return Clamp(x, min(-largest if low is None else _number(low), top), top)
    need(len(node.inputs) == 2, "there are not two operands")
    x, limit = node.inputs[::-1] if x.is_constant else node.inputs
    number = _number(limit)
    need(limit.rank == 0 or limit.rank <= x.rank, "the limit adds axes")
    return Clamp(x, number, math.inf) if node.op == "Max" else Clamp(x, -math.inf, number)


def _number(limit: Value) -> float:
    if limit.scalar is None:
        raise Declined("a limit is not one constant number", limit)
    return limit.scalar


@rule("(Relu | Clip)(x, *_)")
def drop_idle_clip(x: Value, out: Value) -> Value | None:
    """Clipping does nothing to a value whose bounds lie within the limits."""
    if x.facts.bounds is None and not x.is_integer:
        return None
    _, low, high = clamp_of(out)
    need(low <= x.bounds.low and x.bounds.high <= high, "the value may pass a limit")
    if 0 in (low, high):
        need_no_sign_of_zero(out)
    return x


@rule("(Min | Max)(x, other)")
def drop_idle_extreme(x: Value, other: Value, out: Value) -> Value:
    """Min or Max is the operand that always wins."""
    larger, smaller = (x, other) if out.op == "Max" else (other, x)
    need(larger.bounds.low >= smaller.bounds.high and not other.bounds.may_be_nan, "either may win")
    need(x.shape == out.shape, "the other operand broadcasts it")
    if larger.bounds.low == smaller.bounds.high == 0:
        need_no_sign_of_zero(out)
    return x


@rule(
    "(Relu | Clip)(inner := (Relu | Clip | Min | Max)(*_), *_)",
    "(Min | Max)(inner := (Relu | Clip | Min | Max)(*_), _)",
)
def merge_clips(inner: Unshared, out: Value) -> Value:
    """Two of Relu, Clip, Min and Max with constant limits are one Clip."""
    need(not is_dims(out), "dims are planned")
    first, second = clamp_of(inner), clamp_of(out)
    if 0 in (*first[1:], *second[1:]):
        need_no_sign_of_zero(out)
    x = first.x
    low, high = (min(max(limit, second.low), second.high) for limit in (first.low, first.high))
    if (low, high) == first[1:]:
        return inner
    if (low, high) == second[1:]:
        return op.like(out.producer, *(x if operand is inner else operand for operand in out.producer.inputs))
    is_supported = x.dtype == TensorProto.FLOAT or (
        x.dtype in _CLIPPED_TYPES and op.opset >= _TYPED_CLIP_OPSET
    )
    need(is_supported, "runtimes may lack Clip for this type")
    limits = [None if x.is_integer and math.isinf(end) else op.constant(end, x.dtype) for end in (low, high)]
    return op.Clip(x, *limits)


@rule("Max(inner := Max(x, a), b)", "Min(inner := Min(x, a), b)")
def merge_constant_extremes(x: Value, inner: Unshared, a: Constant, b: Constant, out: Value) -> Value:
    """The constants of two Mins, or of two Maxes, are compared once."""
    need(not is_dims(out), "dims are planned")
    limit = op.like(out.producer, a, b)
    need(limit.shape in (a.shape, b.shape), "the constants would grow")
    need_no_sign_of_zero(out)
    return op.like(out.producer, x, limit)
