"""Convolutions and pools."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...dims import Size, ceil_div, known, maximum, minimum
from ...graph.facts import INT32, INT64, Facts, Shape
from ...graph.nodes import Node
from ..registry import CannotRun, fresh, fresh_shape, infers, ranked
from .views import sizes_in


class _Window(NamedTuple):
    """Along one axis."""

    extent: Size  # of the dilated kernel
    stride: int
    before: int
    after: int


def _windows(node: Node, kernel: Sequence[Size]) -> Iterator[_Window]:
    count, attrs = len(kernel), node.attrs
    strides, dilations = (attrs.get(name) or (1,) * count for name in ("strides", "dilations"))
    pads = (attrs.get("auto_pad", "NOTSET") in ("NOTSET", "") and attrs.get("pads")) or (0,) * 2 * count
    if (len(strides), len(dilations), len(pads)) != (count, count, 2 * count) or min(strides, default=1) < 1:
        raise CannotRun(f"its strides, dilations and pads do not fit {count} spatial axes")
    for size, stride, dilation, before, after in zip(kernel, strides, dilations, pads, pads[count:]):
        yield _Window((size - 1) * dilation + 1, stride, before, after)


def _pads_to_same(node: Node) -> bool:
    return bool(node.attrs.get("auto_pad", "").startswith("SAME"))


def _image_and_weights(x: Facts, weights: Facts) -> tuple[Shape, Shape] | None:
    rank = weights.rank if x.rank is None else x.rank
    if rank is not None and rank < 3:
        raise CannotRun(f"it cannot convolve a tensor of rank {rank}")
    return None if rank is None else (ranked(x, rank), ranked(weights, rank))


def convolved_shape(node: Node, x: Facts, weights: Facts) -> Shape | None:
    if (shapes := _image_and_weights(x, weights)) is None:
        return None
    (batch, channels, *sizes), (filters, group_channels, *kernel) = shapes
    known().learn_equal(channels, group_channels * node.attrs.get("group", 1))
    shape = [batch, filters]
    for size, window in zip(sizes, _windows(node, node.attrs.get("kernel_shape") or kernel)):
        room = size - 1 if _pads_to_same(node) else size + window.before + window.after - window.extent
        if not _pads_to_same(node):
            known().learn_at_most(0, room)
        shape.append(room // window.stride + 1)
    return tuple(shape)


@infers("Conv", "DeformConv")
def conv(node: Node, x: Facts, weights: Facts, *others: Facts | None) -> Facts:
    return Facts(x.dtype or weights.dtype, convolved_shape(node, x, weights))


@infers("ConvInteger")
def conv_integer(node: Node, x: Facts, weights: Facts, *zero_points: Facts | None) -> Facts:
    return Facts(INT32, convolved_shape(node, x, weights))


@infers("QLinearConv")
def quantized_conv(node: Node, *operands: Facts) -> Facts:
    return Facts(operands[7].dtype, convolved_shape(node, operands[0], operands[3]))


@infers("ConvTranspose")
def conv_transpose(node: Node, x: Facts, weights: Facts, bias: Facts | None = None) -> Facts:
    if (shapes := _image_and_weights(x, weights)) is None:
        return Facts(x.dtype)
    (batch, channels, *sizes), (weight_channels, group_filters, *kernel) = shapes
    known().learn_equal(channels, weight_channels)
    shape = [batch, group_filters * node.attrs["group"]]
    if given := node.attrs.get("output_shape"):
        return Facts(x.dtype, (*shape, *given[-len(sizes) :]))
    extras = node.attrs.get("output_padding") or (0,) * len(sizes)
    for size, extra, window in zip(sizes, extras, _windows(node, node.attrs.get("kernel_shape") or kernel)):
        full = (size - 1) * window.stride + extra + window.extent
        if not _pads_to_same(node):
            shape.append(full - window.before - window.after)
            known().learn_at_most(0, shape[-1])
        else:  # onnxruntime never pads by a negative amount
            shape.append(size * window.stride if full >= size * window.stride else fresh())
    return Facts(x.dtype, tuple(shape))


def pooled_shape(node: Node, x: Facts) -> Shape:
    kernel = node.attrs["kernel_shape"]
    batch, channels, *sizes = ranked(x, len(kernel) + 2)
    return (batch, channels, *(_pooled(node, *pair) for pair in zip(sizes, _windows(node, kernel))))


def _pooled(node: Node, size: Size, window: _Window) -> Size:
    stride = window.stride
    if _pads_to_same(node):
        is_plain = set(node.attrs.get("dilations", ())) <= {1}  # onnxruntime pads as if there were none
        return ceil_div(size, stride) if is_plain else fresh()
    room = size + window.before + window.after - window.extent
    rounded_up = ceil_div(room, stride) + 1
    if node.attrs.get("ceil_mode"):
        count = minimum(rounded_up, ceil_div(size + window.before, stride))  # no window starts in the padding
        is_agreed = node.operator.opset >= 22 or count == rounded_up
        return (
            count
            if is_agreed and (room >= 0 or window.extent <= stride + window.before + window.after)
            else fresh()
        )
    # Where the window exceeds the input, onnxruntime's division rounds toward zero.
    count = maximum(room // stride + 1, minimum(rounded_up, 1))
    known().learn_at_most(0, count)
    return count


@infers("AveragePool", "LpPool", "MaxPool")
def pool(node: Node, x: Facts) -> list[Facts]:
    shape = pooled_shape(node, x)
    return [Facts(x.dtype, shape), Facts(INT64, shape)]


@infers("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
def global_pool(node: Node, x: Facts) -> Facts:
    return Facts(x.dtype, x.shape and (*x.shape[:2], *(1 for _ in x.shape[2:])))


@infers("MaxUnpool")
def max_unpool(node: Node, x: Facts, indices: Facts, target: Facts | None = None) -> Facts:
    kernel = node.attrs["kernel_shape"]
    if target is not None:
        sizes = sizes_in(target)
        return Facts(x.dtype, tuple(sizes) if sizes else fresh_shape(len(kernel) + 2))
    batch, channels, *pooled = ranked(x, len(kernel) + 2)
    pairs = zip(pooled, _windows(node, kernel))
    return Facts(
        x.dtype, (batch, channels, *((n - 1) * w.stride + w.extent - w.before - w.after for n, w in pairs))
    )
