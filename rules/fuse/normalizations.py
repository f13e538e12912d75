"""Normalizations that are spelled out become the operators that say so."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from rewriter import Declined, Node, Phase, Unshared, Value, need, op, product, reshape, rule

from ..analysis.cuts import reduced_axes
from ..analysis.formulas import (
    ROUNDING,
    kept_axes,
    polynomial_of,
    product_of,
    products_around,
    squared_in,
    times,
)
from ..analysis.layers import need_precise_bias
from ..analysis.repeats import is_all

NORMS = "(LayerNormalization | RMSNormalization | InstanceNormalization)"
MIN_INSTANCE_EPSILON = 5e-7


@rule("Sqrt(spread)", "Pow(spread, -0.5)", "Pow(spread, 0.5)", phase=Phase.FUSE)
def fuse_normalization(spread: Unshared, out: Value) -> dict[Value, Value]:
    """Dividing by a root mean square or a standard deviation is RMS-, Layer- or InstanceNormalization."""
    need(spread.dtype in ROUNDING, "runtimes normalize in float32")
    total, terms = polynomial_of(spread)
    need(total and terms.keys() <= {0, 1} and min(terms.values()) > 0, "it is not a mean plus epsilon")
    assert total is not None
    y, axes = _squared(total)
    x = _uncentered(y, axes)
    key = _operator_for(y, axes, is_centered=x is not y)
    count = 1 if total.op == "ReduceMean" else product(y.shape[axis] for axis in axes)
    need(isinstance(count, int) and count, "the length of the sum is not known")
    assert isinstance(count, int)
    multiple = terms[1] * count  # of the mean square
    attributes: dict[str, Any] = {"epsilon": terms.get(0, 0) / multiple}
    if key == "InstanceNormalization":  # runtimes scale x and its mean apart, which amplifies their rounding
        need(
            attributes["epsilon"] > MIN_INSTANCE_EPSILON,
            "epsilon is too small for a channel that is constant",
        )
    else:
        attributes["axis"] = axes[0] - y.rank
    first, last = _weighted_axes(key, attributes, y)
    for end in reversed(list(products_around(out))):
        coefficient, powers = product_of(end, kept=y)
        weights = [power for power in powers if power not in ((y, 1), (spread, -0.5))]
        if powers.count((y, 1)) != 1 or len(weights) != len(powers) - 2 or end.shape != x.shape:
            continue
        if len(weights) > 1 or not all(exponent == 1 and w.is_constant for w, exponent in weights):
            continue
        weight = weights[0][0] if weights else None
        fits = weight is not None and _fits(weight, x, first, last)
        shape = x.shape[first:last]
        operands = [reshape(weight, shape) if weight and fits else _filled(1, shape, x)]
        if key == "InstanceNormalization":
            operands.append(_filled(0, shape, x))
        result = times(op.node(key, x, *operands, **attributes), coefficient / math.sqrt(multiple))
        return {end: result if fits or weight is None else op.Mul(result, weight)}
    raise Declined("the root does not divide the value that was squared")


@rule("x * factor + (bias - (mean := ReduceMean(x, *_)) * factor)", phase=Phase.FUSE)
def center_before_scaling(x: Value, factor: Value, bias: Value, mean: Value, out: Value) -> Value:
    """TensorFlow scales a value and its mean apart, where one product of their difference does."""
    need(x.dtype in ROUNDING, "it is not float32 or float16")
    powers = product_of(factor).powers
    need(len(factor.users) == 2 and any(e == -0.5 for _, e in powers), "it is no normalization")
    # With an infinite factor, the two products would have made NaN of each other.
    is_bounded = (_is_positive(base) if e < 0 else base.is_constant for base, e in powers)
    need(all(is_bounded), "the factor may be infinite")
    return op.Add(op.Mul(op.Sub(x, mean), factor), bias)


def _is_positive(value: Value) -> bool:
    """By its bounds, or as a mean of squares plus an epsilon."""
    if value.bounds.low > 0 or value.op != "Add":
        return value.bounds.low > 0
    mean, epsilon = sorted(value.producer.inputs, key=lambda operand: operand.is_constant)
    return epsilon.bounds.low > 0 and mean.op == "ReduceMean" and bool(squared_in(mean.producer.inputs[0]))


@rule(f"(norm := {NORMS}(x, scale, bias, **_)) * weight", phase=Phase.FUSE)
def absorb_normalization_scale(
    norm: Value, x: Value, scale: Value, bias: Value | None, weight: Value, out: Value
) -> Value:
    """A normalization without a scale takes the factor that follows, even one computed at run time."""
    node = _plain_norm(norm)
    # Two users are served as fast by a normalization each.
    need(len(norm.uses) <= 2 and all(user.op == "Mul" for user in norm.users), "it has other users")
    need(is_all(scale, 1) and (bias is None or is_all(bias, 0)), "it has a scale or a bias already")
    if node.op == "InstanceNormalization":  # runtimes scale x and its mean apart, and inf - inf is NaN
        need(weight.is_constant or weight.bounds.is_finite, "the factor may be infinite")
    return op.like(node, x, _as_weight(weight, node, out), bias)


@rule(
    "(norm := (LayerNormalization | InstanceNormalization)(x, scale, bias, **_)) + addend", phase=Phase.FUSE
)
def absorb_normalization_bias(
    norm: Unshared, x: Value, scale: Value, bias: Value | None, addend: Value, out: Value
) -> Value:
    """A normalization without a bias takes the addend that follows, even one computed at run time."""
    node = _plain_norm(norm)
    need(bias is None or is_all(bias, 0), "it has a bias already")
    need_precise_bias(node)
    return op.like(node, x, scale, _as_weight(addend, node, out))


@rule(f"Cast(wide := ({NORMS} | Gelu)(Cast(x, **_), *weights, **_), **_)", phase=Phase.FUSE)
def drop_casts_around_composite(x: Value, wide: Unshared, weights: list[Value], out: Value) -> Value:
    """Normalizations and Gelu compute in float32 anyway, so half precision needs no casts around them."""
    need(x.dtype == out.dtype == TensorProto.FLOAT16, "it does not start and end in float16")
    node = _plain_norm(wide)
    need(wide.dtype == node.inputs[0].dtype == TensorProto.FLOAT, "it does not compute in float32")
    need(node.attrs.get("stash_type", TensorProto.FLOAT) == TensorProto.FLOAT, "it does not stash in float32")
    return op.node(node.op, x, *(_in_half(weight, x) for weight in weights if weight), **node.attrs)


def _plain_norm(value: Value) -> Node:
    need(not any(other.uses for other in value.producer.outputs[1:]), "its statistics are used")
    return value.producer


def _squared(total: Value) -> tuple[Value, list[int]]:
    """The value whose squares are summed or averaged, and along which axes."""
    need(total.op in ("ReduceMean", "ReduceSum", "ReduceSumSquare"), "it is not the root of a mean")
    terms = total.producer.inputs[0]
    return terms if total.op == "ReduceSumSquare" else squared_in(terms), kept_axes(total.producer)


def _uncentered(y: Value, axes: list[int]) -> Value:
    """The x for which y is x less its mean along the axes, or else y."""
    if y.op != "Sub":
        return y
    x, mean = y.producer.inputs
    is_mean = mean.op == "ReduceMean" and mean.producer.inputs[0] is x and mean.producer.attrs["keepdims"]
    return x if is_mean and reduced_axes(mean.producer) == axes else y


def _operator_for(x: Value, axes: list[int], is_centered: bool) -> str:
    need(axes and axes == list(range(axes[0], x.rank)), "the axes are not the last ones")
    if all(isinstance(size, int) and size > 0 for size in x.shape[axes[0] :]):
        # Where the opset lacks them, the long form stays: runtimes recognise it, and none that is shorter.
        key = "LayerNormalization" if is_centered else "RMSNormalization"
        need(op.has(key), "the opset lacks the operator")
        return key
    need(is_centered and axes[0] == 2, "the size of a normalized axis is not known")
    need(isinstance(x.shape[1], int) and x.shape[1] > 0, "the number of channels is not known")
    return "InstanceNormalization"


def _weighted_axes(key: str, attributes: Any, x: Value) -> tuple[int, int]:
    """The range of axes along which the scale and the bias run."""
    return (1, 2) if key == "InstanceNormalization" else (attributes["axis"] % x.rank, x.rank)


def _fits(weight: Value, x: Value, first: int, last: int) -> bool:
    """Whether the weight has the axes of x in the range, and broadcasts along all others."""
    wanted = tuple(size if first <= axis < last else 1 for axis, size in enumerate(x.shape))
    return (1,) * (x.rank - weight.rank) + weight.shape == wanted


def _as_weight(weight: Value, norm: Node, out: Value) -> Value:
    x = norm.inputs[0]
    first, last = _weighted_axes(norm.op, norm.attrs, x)
    need(_fits(weight, x, first, last) and x.dtype == out.dtype, "it does not run along the weighted axes")
    return reshape(weight, x.shape[first:last])


def _filled(number: int, shape: Any, like: Value) -> Value:
    """Not a constant yet: there may be no room to store it, and a real weight may take its place."""
    return op.ConstantOfShape(shape, value=np.array([number], helper.tensor_dtype_to_np_dtype(like.dtype)))


def _in_half(weight: Value, like: Value) -> Value:
    for number in (0, 1):
        if is_all(weight, number):
            return _filled(number, weight.shape, like)
    if weight.op == "Cast" and weight.producer.inputs[0].dtype == like.dtype:
        return weight.producer.inputs[0]
    wide, narrow = weight.array, op.computed(np.asarray, weight, dtype=like.dtype)
    need(np.allclose(narrow.array, wide, rtol=ROUNDING[like.dtype], atol=0), "a weight underflows in float16")
    return narrow
