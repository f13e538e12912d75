"""Normalizations and activations, in the long forms that runtimes recognise.

The specification's own bodies for these cancel large terms, overflow, or are spelled as no runtime expects.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from rewriter import Value, need, op, static

from ..fuse.activations import CUBIC_FACTOR, TANH_FACTOR
from . import lowering
from .reshapes import exact_reshape


@lowering("(LayerNormalization | RMSNormalization)(x, scale, bias, **attributes)")
def lower_normalization(
    x: Value, scale: Value, bias: Value | None, attributes: Mapping[str, Any], outs: list[Value]
) -> list[Value]:
    """A normalization divides by the root of a mean square, of the centered values or of the plain ones."""
    axis, is_centered = attributes["axis"], outs[0].op == "LayerNormalization"
    axes = range(axis if axis < 0 else axis - x.rank, 0)
    normal, mean, root = _normalized(x, axes, attributes["epsilon"], is_centered)
    result = op.Mul(_as(normal, scale.dtype), scale)
    statistics = [
        _as(value, out.dtype or value.dtype) for value, out in zip((mean, op.Reciprocal(root)), outs[1:])
    ]
    return [result if bias is None else op.Add(result, bias), *statistics]


@lowering("InstanceNormalization(x, scale, bias, epsilon=epsilon)")
def lower_instance_normalization(x: Value, scale: Value, bias: Value, epsilon: float) -> Value:
    """InstanceNormalization normalizes each channel of each sample."""
    normal = _normalized(x, range(2, x.rank), epsilon)[0]
    return _by_channel(_as(normal, x.dtype), scale, bias)


@lowering("GroupNormalization(x, scale, bias, **attributes)")
def lower_group_normalization(x: Value, scale: Value, bias: Value, attributes: Mapping[str, Any]) -> Value:
    """GroupNormalization normalizes each group of channels."""
    batch, channels, *rest = x.shape
    groups = attributes["num_groups"]
    need(scale.shape == (channels,), "it has a scale for each group")
    grouped = exact_reshape(x, (batch, groups, static(channels) // groups, *rest))
    normal = _normalized(grouped, range(2, grouped.rank), attributes["epsilon"])[0]
    return _by_channel(exact_reshape(_as(normal, x.dtype), x.shape), scale, bias)


def _normalized(
    x: Value, axes: Sequence[int], epsilon: float, is_centered: bool = True
) -> tuple[Value, Value, Value]:
    """The result, the mean and the divisor, in at least float32."""
    need(x.dtype and axes, "the type is unknown, or there is no axis")
    wide = x if x.dtype == TensorProto.DOUBLE else _as(x, TensorProto.FLOAT)
    mean = op.ReduceMean(wide, list(axes))
    centered = op.Sub(wide, mean) if is_centered else wide
    variance = op.ReduceMean(op.Pow(centered, op.constant(2, wide.dtype)), list(axes))
    root = op.Sqrt(op.Add(variance, epsilon))
    return op.Div(centered, root), mean, root


def _by_channel(x: Value, scale: Value, bias: Value) -> Value:
    column = [-1, *[1] * (x.rank - 2)]
    return op.Add(op.Mul(x, op.Reshape(scale, column)), op.Reshape(bias, column))


def _as(x: Value, dtype: int) -> Value:
    return x if x.dtype == dtype else op.Cast(x, to=dtype)


@lowering("Gelu(x, approximate=approximate)")
def lower_gelu(x: Value, approximate: str) -> Value:
    """Gelu gates x by Erf, or by its approximation with Tanh."""
    if approximate == "tanh":
        cubic = op.Add(x, op.Mul(op.Pow(x, op.constant(3, x.dtype)), CUBIC_FACTOR))
        curve = op.Tanh(op.Mul(cubic, TANH_FACTOR))
    else:
        curve = op.Erf(op.Div(x, math.sqrt(2)))
    return op.Mul(op.Mul(x, 0.5), op.Add(curve, 1))


@lowering("HardSwish(x)")
def lower_hard_swish(x: Value) -> Value:
    """HardSwish gates x by a clipped line. Runtimes fuse this form, and not the one with HardSigmoid."""
    if x.dtype == TensorProto.DOUBLE:  # the specification's slope is a sixth as float32 has it
        return op.Mul(x, op.Clip(op.Add(op.Mul(x, float(np.float32(1 / 6))), 0.5), 0, 1))
    return op.Mul(x, op.Div(op.Clip(op.Add(x, 3), 0, 6), 6))


@lowering("Softplus(x)")
def lower_softplus(x: Value) -> Value:
    """Softplus is Relu and a correction that cannot overflow."""
    return op.Add(op.Relu(x), op.Log(op.Add(op.Exp(op.Neg(op.Abs(x))), 1)))


@lowering("(Softmax | LogSoftmax | Hardmax)(x, axis=axis)")
def move_softmax_axis_last(x: Value, axis: int, out: Value) -> Value:
    """Before opset 13 a Softmax spans all axes from its own on, so that axis changes places with the last."""
    need(op.opset >= 13 and axis % x.rank != x.rank - 1, "it spans the last axis already")
    order = list(range(x.rank))
    order[axis], order[-1] = order[-1], order[axis]
    return op.Transpose(op.node(str(out.op), op.Transpose(x, perm=order), axis=x.rank - 1), perm=order)


@lowering("(Softmax | LogSoftmax)(x, axis=axis)")
def lower_softmax(x: Value, axis: int, out: Value) -> Value:
    """Softmax is exp(x - max(x)) over its sum."""
    axes = [axis] if op.opset >= 13 else list(range(axis % x.rank, x.rank))
    shifted = op.Sub(x, op.ReduceMax(x, axes))
    total = op.ReduceSum(power := op.Exp(shifted), axes)
    return op.Div(power, total) if out.op == "Softmax" else op.Sub(shifted, op.Log(total))


@lowering("DequantizeLinear(x, scale, zero, axis=axis)")
def lower_dequantization(x: Value, scale: Value, zero: Value | None, axis: int | None, out: Value) -> Value:
    """DequantizeLinear subtracts and scales."""
    need(x.is_integer and out.dtype == TensorProto.FLOAT, "it does not take integers to float32")
    column = (
        [] if scale.rank == 0 or scale.shape == (1,) else [-1, *[1] * (x.rank - 1 - (axis or 0) % x.rank)]
    )

    def along(parameter: Value) -> Value:
        return op.Reshape(parameter, op.constant(column, TensorProto.INT64)) if parameter.rank else parameter

    wide = _as(x, out.dtype)
    return op.Mul(wide if zero is None else op.Sub(wide, along(_as(zero, out.dtype))), along(scale))
