"""Operators with constant weights, and how those take in a scale and a shift from either side.

Each function checks first and returns a plan. No weight is read until the plan is called.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from rewriter import Node, Value, need, op, product

from .affine import Affine, is_computable, is_inference, is_only, joined_shifts, largest, smallest, widened

Plan: TypeAlias = Callable[[], Value]

LINEAR_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
NORMALIZATIONS = ("BatchNormalization", "InstanceNormalization", "LayerNormalization", "RMSNormalization")
HARMLESS_EPSILON = 0.01  # with which a normalization enlarges its operand at most tenfold
MAX_COPIED = 64  # elements of a matrix that has other users
# Quantizers give a matrix one step size, so its weights lose a bit for each doubling of their scales' spread.
MAX_SPREAD = 2
MAX_UNQUANTIZED = 1 << 14  # elements of a matrix that is too small to gain from quantization


def static_shape(weight: Value) -> tuple[int, ...]:
    assert weight.tensor is not None
    return weight.tensor.shape


def need_own(weight: Value) -> None:
    need(weight.is_constant, "the weights are not constant")
    if weight.is_shared and weight.rank > 1:
        need(math.prod(static_shape(weight)) <= MAX_COPIED, "the weights are tied")


def scaled(weight: Value, factors: np.ndarray, grouped_shape: tuple[int, ...] | None = None) -> Value:
    """The weights times factors that broadcast to them, when seen in the given shape."""

    def multiply(array: np.ndarray) -> np.ndarray:
        grouped = array.reshape(grouped_shape or array.shape or 1)
        faults: set[str] = set()
        with np.errstate(over="call", under="call", call=lambda fault, _: faults.add(fault)):
            # `out` spares a float64 copy of the whole.
            result = np.multiply(grouped, _narrowest(factors, array.dtype), out=np.empty_like(grouped))
        need("overflow" not in faults, "a weight would overflow")
        if faults:
            _need_precision(grouped, result, factors)
        return result.reshape(array.shape)

    return weight if is_only(factors, 1) else op.computed(multiply, weight)


def _narrowest(factors: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The factors in the weights' type if it holds them exactly: the product is the same, and much quicker."""
    with np.errstate(all="ignore"):
        narrow = factors.astype(dtype)
    return np.atleast_1d(narrow if np.array_equal(narrow, factors) else factors)


def _need_precision(before: np.ndarray, after: np.ndarray, factors: np.ndarray) -> None:
    """Decline if all the weights of some input or output shrink to subnormal numbers."""
    old, new = np.where(factors == 0, 0, np.abs(before)), np.abs(after)
    for axis in range(old.ndim):
        others = tuple(other for other in range(old.ndim) if other != axis)
        least = np.minimum(old.max(others), np.finfo(after.dtype).smallest_normal)
        need(not (new.max(others) < least).any(), "the weights would underflow")


def may_be_quantized(*layers: Node) -> bool:
    """Whether these are float products whose weights, taken together, are worth quantizing."""
    sizes = (math.prod(static_shape(layer.inputs[1])) for layer in layers if layer.op in ("MatMul", "Gemm"))
    return sum(sizes) > MAX_UNQUANTIZED


def need_even(scale: np.ndarray, layer: Node) -> None:
    if may_be_quantized(layer):
        need(largest(scale) <= MAX_SPREAD * smallest(scale), "it is too uneven for a later quantization")


def need_precise_bias(node: Node) -> None:
    """InstanceNormalization adds its bias to the scaled mean, which is huge in a channel that does not vary."""
    if node.op == "InstanceNormalization" and node.attrs["epsilon"] < HARMLESS_EPSILON:
        need(product(node.out.shape[2:]) > 1, "a channel may be one number, whose mean would round the bias")


def with_affine_after(node: Node, affine: Affine) -> Plan:
    """The layer that gives this one's result scaled and shifted."""
    x, weight, bias = node.inputs[0], node.inputs[1], node.operand(2)
    need(not affine.shifts or node.op not in ("MatMul", "RMSNormalization"), "there is no bias to shift")
    need(bias is None or bias.is_constant, "the bias is not constant")
    if not weight.is_constant:
        need(node.op in LINEAR_LAYERS, "the scale is not constant")
        need(weight.op != "DequantizeLinear", "runtimes look for a quantized layer as it is")
    need(len(node.outputs) == 1 and weight.dtype == node.out.dtype, "it has statistics, or mixes types")
    need(node.op != "BatchNormalization" or is_inference(node), "it is in training mode")
    if affine.scales:
        need_own(weight)
        need_even(affine.scale, node)
    if affine.shifts:
        need_precise_bias(node)
    scale, shape, attributes = affine.scale, None, node.attrs
    if node.op in ("Gemm", "MatMul", "LayerNormalization", "RMSNormalization"):
        affine.need_axis(-1)
        need(node.op != "MatMul" or weight.rank > 1 or affine.axis is None, "the product has no columns")
        if node.op in NORMALIZATIONS:
            need(weight.shape[-1:] == x.shape[-1:], "the scale is broadcast")
        factors = scale.reshape(-1, 1) if attributes.get("transB") else scale
    else:
        affine.need_axis(1 - node.out.rank)
        factors = scale.reshape(-1, *[1] * (weight.rank - 1))
        if node.op == "ConvTranspose" and scale.ndim and affine.scales:
            shape, factors = _by_group(node), scale.reshape(attributes["group"], 1, -1, 1)

    def build() -> Value:
        new_bias = bias
        if bias is not None or affine.shifts:
            old = _bias_array(node) * scale
            new_bias = op.constant(joined_shifts(old, affine.shift, weight.dtype), (bias or weight).dtype)
        return _with_whole_bias(node, x, scaled(weight, factors, shape), new_bias, *node.inputs[3:])

    return build


def with_affine_before(node: Node, x: Value, affine: Affine) -> Plan:
    """The layer that takes x where this one takes x scaled and shifted. A MatMul gains an Add for a shift."""
    weight, bias = node.inputs[1], node.operand(2)
    need_own(weight)
    need_even(affine.scale, node)
    need(0 not in weight.shape and not node.attrs.get("transA"), "it is empty, or transposes its operand")
    attributes = node.attrs
    shape: tuple[int, ...]
    # The weights are seen as [groups, before, input channels, after].
    if node.op in ("Gemm", "MatMul"):
        affine.need_axis(-1)
        need(weight.rank == 2, "the weights are not a matrix")
        rows, columns = static_shape(weight)
        shape = (1, rows, columns, 1) if attributes.get("transB") else (1, 1, rows, columns)
    else:
        affine.need_axis(1 - x.rank)
        shape = _by_group(node) if node.op == "Conv" else (1, 1, static_shape(weight)[0], -1)
    if affine.shifts:
        need(node.op != "ConvTranspose" and not is_padded(node), "the borders would not be shifted")
        need(bias is None or bias.is_constant, "the bias is not constant")

    def by_channel(array: np.ndarray) -> np.ndarray:
        return array.reshape(shape[0], 1, -1, 1) if array.ndim else array

    def build() -> Value:
        new_weight = scaled(weight, by_channel(affine.scale), shape)
        if not affine.shifts:
            return op.like(node, x, new_weight, bias)
        grouped = weight.array.reshape(shape)
        shift = np.broadcast_to(by_channel(affine.shift), (shape[0], 1, shape[2], 1))[:, 0, :, 0]
        gained = np.einsum("gbia,gi->gb" if node.op == "Conv" else "gbia,gi->ba", grouped, shift).ravel()
        need(is_computable(gained), "a weight is not finite")
        if node.op == "MatMul":
            return op.Add(op.MatMul(x, new_weight), op.constant(gained, x.dtype))
        total = gained * attributes.get("alpha", 1) + _bias_array(node)
        return _with_whole_bias(node, x, new_weight, op.constant(total, x.dtype))

    return build


def _with_whole_bias(node: Node, *operands: Value | None) -> Value:
    """The layer on other operands, whose bias has a Gemm's beta in it."""
    is_plain = node.attrs.get("beta", 1) == 1
    return op.like(node, *operands) if is_plain else op.Gemm(*operands, **{**node.attrs, "beta": None})


def is_padded(node: Node) -> bool:
    return any(node.attrs.get("pads", ())) or node.attrs.get("auto_pad", "NOTSET").startswith("SAME")


def _by_group(node: Node) -> tuple[int, ...]:
    """A convolution's weights with the groups as an axis of their own, and the window as one axis."""
    groups, (first, second, *_) = node.attrs["group"], static_shape(node.inputs[1])
    need(first and second, "the weights are empty")
    return groups, first // groups, second, -1


def _bias_array(node: Node) -> np.ndarray:
    """What the layer adds, with a Gemm's beta in it."""
    beta = node.attrs.get("beta", 1)
    need(math.isfinite(beta * node.attrs.get("alpha", 1)), "a factor is not finite")
    if (bias := node.operand(2)) is not None:
        need(is_computable(array := widened(bias)), "the bias is not finite")
        return np.asarray(array * beta)
    if node.op == "LayerNormalization":
        return np.zeros(node.inputs[1].shape)
    channels = node.out.shape[1]
    need(isinstance(channels, int), "the number of channels is not known")
    return np.zeros(channels)  # type: ignore[arg-type]
