"""A constant scale and shift along one axis, and when it is safe to apply them somewhere else."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from rewriter import Declined, Node, Size, Value, divide_exactly, need, op, product

from .cuts import before_layouts, order_of

FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
STEPS = ("Mul", "Div", "Add", "Sub", "Neg", "BatchNormalization")
MAX_FACTOR = 2.0**24  # moving a larger one, or its inverse, could make ordinary values leave float32's range
MAX_CONSTANT = 2.0**128  # products of a few stay finite in float64
MAX_BIAS = 1024  # a larger one rounds digits away, which is sometimes its purpose
MAX_SHIFT = 16  # of a value that may be exact: moving a larger one would let large terms cancel
MAX_PIXEL = 255
ONE, ZERO = np.array(1.0), np.array(0.0)


class Affine(NamedTuple):
    """`x * scale + shift`. Each is a float64 scalar, or a vector along `axis`, which counts from the end."""

    scale: np.ndarray = ONE
    shift: np.ndarray = ZERO
    axis: int | None = None

    @property
    def scales(self) -> bool:
        return self.scale is not ONE and not is_only(self.scale, 1)

    @property
    def shifts(self) -> bool:
        return self.shift is not ZERO and not is_only(self.shift, 0)

    def need_axis(self, axis: int) -> None:
        need(self.axis in (None, axis), "the constant runs along another axis")

    def need_movable(self, dtype: int) -> None:
        """Decline unless values in between can take the scale, or do without it, and stay in range."""
        need(dtype != TensorProto.FLOAT16, "float16 has no range to spare")
        need(is_moderate(smallest(self.scale)) and is_moderate(largest(self.scale)), "the factor is extreme")

    def need_small_shift(self, x: Value) -> None:
        """Centering x is exact. Once the shift has gone elsewhere, it cancels against a rounded term."""
        if (size := largest(self.shift)) <= MAX_SHIFT:
            return
        x = before_layouts(x)
        is_pixels = x.op == "Cast" and x.producer.inputs[0].dtype in (TensorProto.UINT8, TensorProto.INT8)
        need(is_pixels and size <= MAX_PIXEL, "the shift would cancel digits of the result")

    def then(self, later: Affine, dtype: int) -> Affine:
        if self.axis is not None:
            later.need_axis(self.axis)
        shift = joined_shifts(self.shift * later.scale, later.shift, dtype)
        return Affine(self.scale * later.scale, shift, self.axis or later.axis)

    def apply(self, x: Value) -> Value:
        shape = () if self.axis is None else (-1, *[1] * (-1 - self.axis))
        for key, array, is_needed in (("Mul", self.scale, self.scales), ("Add", self.shift, self.shifts)):
            if is_needed:
                x = op.node(key, x, op.constant(np.reshape(array, shape if array.ndim else ()), x.dtype))
        return x

    def ahead_of(self, node: Node) -> Affine:
        """The same map on the operand of a Transpose or a view."""
        if self.axis is None:
            return self
        if node.op == "Transpose":
            return self._replace(axis=order_of(node)[self.axis] - node.out.rank)
        return self._viewed(node.out.shape[self.axis :], node.inputs[0].shape)

    def behind(self, node: Node) -> Affine:
        """The same map on the result of a Transpose or a view."""
        if self.axis is None:
            return self
        if node.op == "Transpose":
            return self._replace(axis=order_of(node).index(self.axis + node.out.rank) - node.out.rank)
        return self._viewed(node.inputs[0].shape[self.axis :], node.out.shape)

    def _viewed(self, tail: Sequence[Size], shape: Sequence[Size]) -> Affine:
        """The map on another shape. `tail` has the dims from the map's own axis on."""
        length, stride = tail[0], product(tail[1:])
        for axis in range(-len(shape), 0):
            size, repeats = shape[axis], divide_exactly(stride, product(shape[axis:][1:]))
            if not (isinstance(size, int) and isinstance(repeats, int) and isinstance(length, int)):
                continue
            if size and repeats and size % (length * repeats) == 0:
                scale, shift = (np.resize(np.repeat(a, repeats), size) if a.ndim else a for a in self[:2])
                return Affine(scale, shift, axis)
        raise Declined("the view spreads the constant over several axes")


# Most of these arrays are one number, on which a numpy reduction is far slower than Python.
def largest(array: np.ndarray) -> float:
    """Of the magnitudes."""
    return abs(array.item()) if array.size == 1 else float(np.maximum.reduce(np.abs(array), None, initial=0))


def smallest(array: np.ndarray) -> float:
    """Of the magnitudes."""
    return abs(array.item()) if array.size == 1 else float(np.minimum.reduce(np.abs(array), None))


def is_only(array: np.ndarray, number: float) -> bool:
    return not array.size or (array.item(0) == number and not np.count_nonzero(array != number))


def is_moderate(factor: float) -> bool:
    """Whether ordinary values stay in range with the factor and without it."""
    return 1 / MAX_FACTOR <= abs(factor) <= MAX_FACTOR


def is_computable(array: np.ndarray) -> bool:
    """Whether folding can do arithmetic on these constants without meeting NaN or an infinity."""
    return largest(array) <= MAX_CONSTANT


def widened(constant: Value) -> np.ndarray:
    return constant.array.astype(np.float64)


def joined_shifts(earlier: np.ndarray, later: np.ndarray, dtype: int) -> np.ndarray:
    """Their sum, unless adding it in one go differs by more than rounding."""
    if second := largest(later):
        first = largest(earlier)
        need(first <= MAX_BIAS, "the first shift rounds digits away")
        least_share = 2.0**-5 if dtype == TensorProto.FLOAT16 else 2.0**-12
        need(second >= first * least_share, "the second shift is an epsilon, which the first would swallow")
    return np.asarray(earlier + later)


def step_of(node: Node | None) -> tuple[Value, Affine] | None:
    """The operand and the map, if the node only scales or shifts it by finite constants along one axis."""
    if node is None or node.op not in STEPS or node.out.dtype not in FLOATS:
        return None
    if node.op == "BatchNormalization":
        return _batch_normalization(node)
    if node.op == "Neg":
        return node.inputs[0], Affine(np.array(-1.0))
    x, constant = node.inputs[:: -1 if node.inputs[0].is_constant else 1]
    is_reversed = constant is node.inputs[0]
    if x.is_constant or not constant.is_constant or (is_reversed and node.op == "Div") or 0 in constant.shape:
        return None
    axes = [axis for axis in range(-constant.rank, 0) if constant.shape[axis] != 1]
    if len(axes) > 1 or x.facts.shape is None or x.shape != node.out.facts.shape:
        return None
    array, axis = (widened(constant).ravel(), axes[0]) if axes else (np.array(constant.scalar, float), None)
    if not is_computable(array) or (node.op == "Div" and smallest(array) < 1 / MAX_FACTOR):
        return None
    if node.op in ("Mul", "Div"):
        return x, Affine(array if node.op == "Mul" else 1 / array, ZERO, axis)
    if node.op == "Add":
        return x, Affine(ONE, array, axis)
    return x, Affine(-ONE, array, axis) if is_reversed else Affine(ONE, -array, axis)


def is_inference(node: Node) -> bool:
    """Whether a BatchNormalization uses its stored statistics, one for each channel."""
    return len(node.outputs) == 1 and not node.attrs.get("training_mode") and node.attrs.get("spatial", 1)


def _batch_normalization(node: Node) -> tuple[Value, Affine] | None:
    x, *statistics = node.inputs
    if not is_inference(node) or (x.facts.rank or 0) < 2:
        return None
    if not all(value.is_constant and value.shape == x.shape[1:2] != (0,) for value in statistics):
        return None
    gain, bias, mean, variance = map(widened, statistics)
    scale = gain / np.sqrt(variance + node.attrs["epsilon"])
    shift = bias - mean * scale
    return (x, Affine(scale, shift, 1 - x.rank)) if is_computable(scale) and is_computable(shift) else None
