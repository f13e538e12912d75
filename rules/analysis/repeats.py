"""Reading and spelling tensors that repeat a smaller one."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from rewriter import Size, Value, need, op, reshape

from .affine import is_only

SIGNED_TYPES = frozenset({TensorProto.INT32, TensorProto.INT64})
_FILL_OPSET = 9


def is_ordinary(value: Value) -> bool:
    """Whether the value is a number or a boolean of a type that runtimes have most kernels for."""
    return (value.is_float or value.is_integer) and value.dtype != TensorProto.BFLOAT16


def unexpanded(value: Value) -> Value:
    """The smaller value that an Expand or a ConstantOfShape repeats. Any other value is its own."""
    if value.op == "Expand":
        return value.producer.inputs[0]
    if value.op == "ConstantOfShape":
        fill = value.producer.attrs.get("value")
        return op.constant(np.float32(0) if fill is None else fill.array().reshape(()))
    return value


def only_number(value: Value) -> float | None:
    """The number that every element is known to equal. It does not tell 0.0 from -0.0."""
    bounds = value.facts.bounds
    return bounds.low if bounds is not None and bounds.low == bounds.high and not bounds.may_be_nan else None


def is_all(value: Value, number: int) -> bool:
    """Whether every element is known to equal the number. It reads constants of any size."""
    return only_number(value) == number or (value.is_constant and is_only(value.array, number))


def growing_target(before: Sequence[Size], shape: Sequence[Size]) -> list[Size]:
    """The target of an Expand to `shape`, with 1 where the dim stays."""
    padded = [1] * (len(shape) - len(before)) + list(before)
    return [1 if old == new else new for old, new in zip(padded, shape)]


def is_fill(x: Value) -> bool:
    """Whether a ConstantOfShape can repeat the value."""
    return x.is_constant and x.facts.size == 1 and is_ordinary(x) and op.opset >= _FILL_OPSET


def expanded(x: Value, shape: Sequence[Size]) -> Value:
    """`x` broadcast to a shape, in the cheapest way."""
    target = growing_target(x.shape, shape)
    if all(size == 1 for size in target):
        return reshape(x, shape)
    if is_fill(x):
        return op.ConstantOfShape(list(shape), value=x.array.reshape(1))
    need(is_ordinary(x), "runtimes may not expand this type")
    pairs = zip(reversed(x.shape), reversed(target))
    may_grow = any(not isinstance(own, int) and isinstance(size, int) and size > 1 for own, size in pairs)
    need(not may_grow, "not every runtime expands a dynamic dim to a fixed one")
    return op.Expand(x, target if all(isinstance(size, int) for size in target) else list(shape))


def filled(number: float, like: Value) -> Value:
    """One number in the type and shape of another value."""
    return expanded(op.constant(number, like.dtype), like.shape)
