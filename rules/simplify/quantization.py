"""Quantization. Every pair of QuantizeLinear and DequantizeLinear that a runtime looks for stays."""

import numpy as np
from onnx import TensorProto

from rewriter import Constant, Value, need, op, rule

from .clips import clamp_of

_LEVELS: dict[int, tuple[int, int]] = {TensorProto.INT8: (-128, 127), TensorProto.UINT8: (0, 255)}


def _need_plain_scale(scale: Value, zero: Value) -> None:
    need(zero.dtype in _LEVELS and scale.dtype == TensorProto.FLOAT, "it is not float32 in eight bits")
    need(((scale.array > 2.0**-100) & (scale.array < 2.0**100)).all(), "the scale is extreme")


@rule("QuantizeLinear(DequantizeLinear(x, scale, zero, axis=axis), scale, zero, axis=axis)")
def cancel_requantization(x: Value, scale: Constant, zero: Value) -> Value:
    """Quantizing with the scale and zero point that were just undone gives the same integers."""
    _need_plain_scale(scale, zero)
    return x


@rule("QuantizeLinear(clipped := (Relu | Clip)(x, *_), scale, zero, axis=_)")
def drop_clip_ahead_of_quantization(
    x: Value, clipped: Value, scale: Constant, zero: Constant, out: Value
) -> Value:
    """Quantization saturates, so limits at or beyond the ends of its range do nothing."""
    _need_plain_scale(scale, zero)
    need(scale.facts.size == 1 and zero.facts.size == 1, "it quantizes by channel")
    _, low, high = clamp_of(clipped)
    with np.errstate(over="ignore"):
        levels = np.rint(np.array([low, high], np.float32) / scale.array.ravel()) + zero.array.ravel()
    least, most = _LEVELS[zero.dtype]
    need(levels[0] <= least and levels[1] >= most, "a limit lies within the range")
    return op.like(out.producer, x, scale, zero)
