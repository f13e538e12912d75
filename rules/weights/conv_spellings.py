"""Convolutions in the forms that kernels with blocked channels run fastest.

No form has a weight that the original lacks: a zero among the weights would spread a NaN to its neighbours.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto

from rewriter import ELEMENTWISE, VIEWS, Constant, Phase, Value, need, op, product, reshape, rule

from ..analysis.affine import is_computable, step_of
from ..analysis.cuts import END, LAYOUTS, Cut, sliced
from ..analysis.layers import is_padded, static_shape

BLOCK = 16  # channels that a kernel works on at once
LONG_SUM = 1024  # terms, beside which reordering the result costs nothing
MAX_THIN, MAX_TAPS = 4, 16
MIN_POSITIONS = 1024  # for fewer, the added nodes cost more than they save
MAX_SEARCHED = 8


@rule("Conv(x, weight, bias, **attributes)", phase=Phase.POLISH, on_request=True)
def fold_taps_of_thin_conv(
    x: Value, weight: Constant, bias: Value | None, attributes: Any, out: Value
) -> Value:
    """A Conv with few output channels gives each tap of its first axis channels of its own, and sums them shifted."""
    channels, inputs, taps, *window = static_shape(weight)
    need(0 < channels <= MAX_THIN and inputs >= BLOCK and 1 < taps <= MAX_TAPS, "it is not thin")
    pads, strides, dilations = _window(x, attributes)
    need(attributes["group"] == strides[0] == 1, "it has groups or a stride")
    need(not product(out.shape[2:]) < MIN_POSITIONS, "it is small")
    need(
        x.shape[2] > 0 or pads[0] + pads[len(strides)] < dilations[0] * (taps - 1) + 1,
        "it may read only padding",
    )

    def by_tap(array: np.ndarray) -> np.ndarray:
        need(is_computable(array), "a weight is not finite")
        return np.moveaxis(array, 2, 0).reshape(taps * channels, inputs, 1, *window)

    border = [0] * 2 * x.rank
    border[2], border[2 + x.rank], pads[0], pads[len(strides)] = pads[0], pads[len(strides)], 0, 0
    terms = op.Conv(x, op.computed(by_tap, weight), pads=pads, strides=strides, dilations=[1, *dilations[1:]])
    terms = op.Pad(terms, border) if any(border) else terms
    rows = (Cut(tap * dilations[0], (tap + 1 - taps) * dilations[0] or END) for tap in range(taps))
    total = op.Sum(
        *(sliced(terms, {1: Cut(i * channels, (i + 1) * channels), 2: cut}) for i, cut in enumerate(rows))
    )
    return total if bias is None else op.Add(total, reshape(bias, (channels, *[1] * len(strides))))


@rule("ConvTranspose(x, weight, bias, **attributes)", phase=Phase.POLISH, on_request=True)
def conv_instead_of_transposed(x: Value, weight: Constant, bias: Constant | None, attributes: Any) -> Value:
    """A 1-D ConvTranspose is a Conv with channels for each phase of its stride, which are then interleaved."""
    need(weight.rank == 3 and "output_shape" not in attributes, "it is not 1-D, or computes its own padding")
    (before, after), (stride,), (dilation,) = _window(x, attributes)
    inputs, channels, size = static_shape(weight)
    taps, after = size // stride, after - attributes.get("output_padding", [0])[0]
    need(
        attributes["group"] == dilation == 1 and min(inputs, channels * stride) >= BLOCK,
        "it is thin or dilated",
    )
    need(size == taps * stride and after >= 0, "some phases have fewer taps")
    need(x.shape[2] > 0 or size - stride <= before + after, "it may make something of an empty signal")

    def by_phase(array: np.ndarray) -> np.ndarray:
        need(is_computable(array), "a weight is not finite")
        reversed_taps = array.reshape(inputs, channels, taps, stride)[:, :, ::-1]
        return reversed_taps.transpose(1, 3, 0, 2).reshape(channels * stride, inputs, taps)

    bias = bias and op.computed(lambda array: np.repeat(array, stride), bias)
    phases = op.Conv(x, op.computed(by_phase, weight), bias, pads=[taps - 1] * 2)
    batch, _, length = phases.shape
    woven = op.Transpose(reshape(phases, (batch, channels, stride, length)), perm=[0, 1, 3, 2])
    plane = sliced(reshape(woven, (batch, channels, 1, length * stride)), {3: Cut(before, -after or END)})
    return op.Squeeze(plane, [2])


@rule("Conv(x, weight, bias, **attributes)", phase=Phase.POLISH, on_request=True)
def conv_in_two_dimensions(x: Value, weight: Constant, bias: Constant | None, attributes: Any) -> Value:
    """A 1-D Conv is a 2-D one on an image of one row."""
    need(weight.rank == 3, "it is not 1-D")
    (before, after), (stride,), (dilation,) = _window(x, attributes)
    channels, inputs, taps = static_shape(weight)
    groups = attributes["group"]
    need(taps > 1 and channels >= BLOCK, "it is a plain product, or thin")
    if groups == 1:  # the result has to be reordered, which a short sum does not repay
        need(inputs >= BLOCK and inputs * taps >= min(channels, LONG_SUM), "its sums are short")
    else:
        is_depthwise = inputs == 1 and channels == groups
        need(is_depthwise or inputs % BLOCK == channels // groups % BLOCK == 0, "its groups fill no blocks")
    window = {"pads": [0, before, 0, after], "strides": [1, stride], "dilations": [1, dilation]}
    row = op.computed(lambda array: array[:, :, None], weight)
    return op.Squeeze(op.Conv(op.Unsqueeze(x, [2]), row, bias, group=groups, **window), [2])


def _window(x: Value, attributes: Any) -> tuple[list[int], list[int], list[int]]:
    """The pads, strides and dilations of a convolution that may be respelled."""
    need(x.dtype == TensorProto.FLOAT, "the fast kernels are for float32")
    need(x.op != "DequantizeLinear", "runtimes look for a quantized layer as it is")
    need(attributes["auto_pad"] in ("NOTSET", "VALID"), "it computes its own padding")
    ones = [1] * (x.rank - 2)
    pads = attributes.get("pads") or [0] * 2 * len(ones)
    return list(pads), list(attributes.get("strides") or ones), list(attributes.get("dilations") or ones)


@rule("Elementwise(View(*_), *_)", "Broadcasting(_, View(*_), *_)", phase=Phase.POLISH, on_request=True)
def stay_in_two_dimensions(out: Value) -> Value | None:
    """What follows a Conv on one row works on that image too, so that the next Conv needs no reordering."""
    if out.facts.rank != 3:
        return None
    operands = [x if x.is_constant else _image_of(x) for x in out.producer.inputs]
    need(any(map(_follows_conv, operands)), "no Conv is ahead of it")
    lined_up = (op.Unsqueeze(x, [x.rank - 1]) if x.is_constant and x.rank > 1 else x for x in operands)
    return op.Squeeze(op.like(out.producer, *lined_up), [2])


def _image_of(signal: Value) -> Value:
    need(signal.op in VIEWS and signal.rank == 3, "an operand is no image of one row")
    image = signal.producer.inputs[0]
    need(image.shape == (*signal.shape[:2], 1, signal.shape[2]), "an operand is no image of one row")
    return image


def _follows_conv(image: Value) -> bool:
    values = [image]
    for value in values:
        if len(values) <= MAX_SEARCHED and (value.op in ELEMENTWISE or value.op in (*LAYOUTS, "Slice")):
            values += [x for x in value.producer.inputs if x and x.is_float and not x.is_constant]
    return any(value.op == "Conv" for value in values)


@rule("(Add | Sub)(x, constant)", phase=Phase.POLISH, on_request=True)
def shift_by_batch_normalization(x: Value, constant: Constant, out: Value) -> Value:
    """A shift that padding keeps out of a Conv is a BatchNormalization, which keeps the channels in blocks."""
    need(x.dtype == TensorProto.FLOAT and x.rank == 4, "it is not a float32 image")
    need(all(user.op == "Conv" and is_padded(user) for user in out.users), "it feeds something else")
    need(_follows_conv(x), "no Conv is ahead of it")
    step, channels = step_of(out.producer), x.shape[1]
    need(step and isinstance(channels, int) and channels >= BLOCK, "it is no shift of many channels")
    assert step is not None
    step[1].need_axis(-3)
    ones, shift, zeros = (op.Expand(op.constant(a, x.dtype), [channels]) for a in (1, step[1].shift, 0))
    return op.BatchNormalization(x, ones, shift, zeros, ones, epsilon=0.0)
