"""Normalizations that are spelled out become the operators that say so."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from rewriter import Constant, Declined, Node, Phase, Unshared, Value, need, op, product, reshape, rule

from ..analysis.cuts import axis_of, order_of
from ..analysis.formulas import (
    ROUNDING,
    kept_axes,
    other_operand,
    polynomial_of,
    product_of,
    products_around,
    sole_user,
    squared_in,
    times,
    uncentered,
)
from ..analysis.layers import need_precise_bias
from ..analysis.orders import Order, inverse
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
    x = uncentered(y, axes)
    count = 1 if total.op == "ReduceMean" else product(y.shape[axis] for axis in axes)
    need(isinstance(count, int) and count, "the length of the sum is not known")
    assert isinstance(count, int)
    multiple = terms[1] * count  # of the mean square
    epsilon = terms.get(0, 0) / multiple
    end, coefficient, weight = _quotient(out, spread, y)
    order = (*(axis for axis in range(x.rank) if axis not in axes), *axes)
    is_moved = list(order) != sorted(order)
    need(not is_moved or _meets_transpose(x, end, order), "the axes are not the last ones")
    # An instance norm scales x and its mean apart, which amplifies their rounding where a channel is constant.
    may_be_instance = x is not y and epsilon > MIN_INSTANCE_EPSILON and not is_moved
    key = _operator_for(x, axes, weight, is_centered=x is not y, may_be_instance=may_be_instance)
    weighted = [1] if key == "InstanceNormalization" else axes
    fits = weight is not None and _fits(weight, x, weighted)
    shape = [x.shape[axis] for axis in weighted]
    scale = reshape(weight, shape) if weight and fits else _filled(1, shape, x)
    if key == "InstanceNormalization":
        result = op.InstanceNormalization(x, scale, _filled(0, shape, x), epsilon=epsilon)
    else:
        moved = op.Transpose(x, perm=order) if is_moved else x
        result = op.node(key, moved, scale, axis=-len(axes), epsilon=epsilon)
        result = op.Transpose(result, perm=inverse(order)) if is_moved else result
    result = times(result, coefficient / math.sqrt(multiple))
    return {end: result if fits or weight is None else op.Mul(result, weight)}


def _quotient(root: Value, spread: Value, y: Value) -> tuple[Value, float, Value | None]:
    """The largest product that is y over the root of the spread, times a number and at most one constant."""
    for end in reversed(list(products_around(root))):
        coefficient, powers = product_of(end, kept=y)
        weights = [power for power in powers if power not in ((y, 1), (spread, -0.5))]
        if powers.count((y, 1)) != 1 or len(weights) != len(powers) - 2 or end.shape != y.shape:
            continue
        if len(weights) <= 1 and all(exponent == 1 and w.is_constant for w, exponent in weights):
            return end, coefficient, weights[0][0] if weights else None
    raise Declined("the root does not divide the value that was squared")


def _meets_transpose(x: Value, end: Value, order: Order) -> bool:
    """Whether the norm has this order on one side already, so that working in it takes no further Transpose."""
    if x.op == "Transpose" and len(x.users) <= 2 and tuple(order_of(x.producer)) == inverse(order):
        return True
    bias = sole_user(end, "Add")
    after = sole_user(bias.out if bias and other_operand(bias, end).is_constant else end, "Transpose")
    return after is not None and tuple(order_of(after)) == order


@rule("y * (factor := gain / (root := Sqrt(spread)))", phase=Phase.POLISH)
def scale_after_normalizing(y: Value, factor: Unshared, gain: Constant, root: Value, spread: Value) -> Value:
    """A normalization that stays spelled out ends in its scale, which a layer behind it can then take."""
    need(y.dtype in ROUNDING and _is_positive(spread) and spread.op == "Add", "it is no normalization")
    mean = min(spread.producer.inputs, key=lambda operand: operand.is_constant)
    need(_squared(mean)[0] is y, "the root is not that of the value")
    return op.Mul(op.Div(y, root), gain)


@rule("InstanceNormalization(view := View(x, *_), scale, bias, **_)", phase=Phase.FUSE)
def normalize_ahead_of_view(view: Unshared, x: Value, scale: Value, bias: Value, out: Value) -> Value:
    """An instance norm needs no further axes behind the channels, so the view can meet its inverse."""
    need(2 < x.rank < view.rank and x.shape[:2] == view.shape[:2], "the view does something else")
    return reshape(op.like(out.producer, x, scale, bias), out.shape)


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


def _operator_for(
    x: Value, axes: list[int], weight: Value | None, is_centered: bool, may_be_instance: bool
) -> str:
    need(axes, "nothing is reduced")
    key = "LayerNormalization" if is_centered else "RMSNormalization"
    is_sized = all(isinstance(x.shape[axis], int) and x.shape[axis] > 0 for axis in axes)
    has_channels = axes[0] == 2 and isinstance(x.shape[1], int) and x.shape[1] > 0
    is_image = len(axes) > 1 and not (weight and _fits(weight, x, axes))
    if may_be_instance and has_channels and (is_image or not is_sized) and op.has("InstanceNormalization"):
        return "InstanceNormalization"
    need(is_sized, "the size of a normalized axis is not known")
    # Where the opset lacks them, the long form stays: runtimes recognise it, and none that is shorter.
    need(op.has(key), "the opset lacks the operator")
    return key


def _fits(weight: Value, x: Value, axes: Sequence[int]) -> bool:
    """Whether the weight has these axes of x, and broadcasts along all others."""
    wanted = tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))
    return (1,) * (x.rank - weight.rank) + weight.shape == wanted


def _as_weight(weight: Value, norm: Node, out: Value) -> Value:
    x = norm.inputs[0]
    axes = [1] if norm.op == "InstanceNormalization" else range(axis_of(norm), x.rank)
    need(_fits(weight, x, axes) and x.dtype == out.dtype, "it does not run along the weighted axes")
    return reshape(weight, [x.shape[axis] for axis in axes])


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
