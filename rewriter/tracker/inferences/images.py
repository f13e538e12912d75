"""Operators that resize or rearrange images."""

from __future__ import annotations

import math

import numpy as np

from ...dims import Size, known, product
from ...graph.facts import Facts
from ...graph.nodes import Node
from ..registry import CannotRun, fresh, fresh_shape, infers, positive_axes, ranked
from .views import entries, sizes_in

_LARGEST_SCALE_TERM = 1024  # a scale such as 0.3 is no short fraction, so float rounding decides the size


def _scaled(size: Size, scale: float) -> Size:
    if not 0 < scale < math.inf:
        return fresh()
    if isinstance(size, int):  # onnxruntime multiplies in float32
        exact = math.floor(size * scale)
        return exact if exact < 2**31 and exact == int(np.float32(size) * np.float32(scale)) else fresh()
    numerator, denominator = scale.as_integer_ratio()
    return size * numerator // denominator if max(numerator, denominator) <= _LARGEST_SCALE_TERM else fresh()


@infers("Resize", "Upsample")
def resize(node: Node, x: Facts, *operands: Facts | None) -> Facts:
    has_region = node.op == "Resize" and node.operator.opset >= 11
    scales, sizes = (*operands[has_region:], None, None)[:2]
    if x.shape is None:
        return Facts(x.dtype)
    axes = positive_axes(node.attrs.get("axes") or range(len(x.shape)), len(x.shape))
    crops = node.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    resized = None
    if sizes is not None and sizes.size != 0:
        if node.attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch":
            resized = sizes_in(sizes)
    elif scales is not None and scales.constant is not None and not crops:
        factors = scales.constant.array().ravel().tolist()
        resized = [_scaled(x.shape[axis], factor) for axis, factor in zip(axes, factors)]
    if resized is None or len(resized) != len(axes):
        resized = [fresh() for _ in axes]
    by_axis = dict(zip(axes, resized))
    return Facts(x.dtype, tuple(by_axis.get(axis, size) for axis, size in enumerate(x.shape)))


def _block_size(node: Node) -> int:
    if node.attrs["blocksize"] < 1:
        raise CannotRun("its blocksize is not positive")
    return int(node.attrs["blocksize"])


def _evenly_divided(size: Size, divisor: int) -> Size:
    known().learn_equal(size, (quotient := size // divisor) * divisor)
    return quotient


@infers("DepthToSpace")
def depth_to_space(node: Node, x: Facts) -> Facts:
    (batch, channels, height, width), block = ranked(x, 4), _block_size(node)
    return Facts(x.dtype, (batch, _evenly_divided(channels, block * block), height * block, width * block))


@infers("SpaceToDepth")
def space_to_depth(node: Node, x: Facts) -> Facts:
    (batch, channels, *sizes), block = ranked(x, 4), _block_size(node)
    return Facts(
        x.dtype, (batch, channels * block * block, *(_evenly_divided(size, block) for size in sizes))
    )


@infers("Col2Im")
def columns_to_image(node: Node, x: Facts, image: Facts, block: Facts) -> Facts:
    batch, depth, _ = ranked(x, 3)
    sizes, block_sizes = sizes_in(image), sizes_in(block)
    if sizes is None or block_sizes is None or (area := product(block_sizes)) == 0:
        return Facts(x.dtype)
    return Facts(x.dtype, (batch, depth // area if area > 0 else fresh(), *sizes))


@infers("AffineGrid")
def affine_grid(node: Node, theta: Facts, size: Facts) -> Facts:
    sizes = sizes_in(size)
    return Facts(theta.dtype, (sizes[0], *sizes[2:], len(sizes) - 2) if sizes else None)


@infers("GridSample")
def grid_sample(node: Node, x: Facts, grid: Facts) -> Facts:
    rank = x.rank or grid.rank
    return Facts(x.dtype, (*ranked(x, rank)[:2], *ranked(grid, rank)[1:-1]) if rank else None)


@infers("CenterCropPad")
def center_crop_pad(node: Node, x: Facts, target: Facts) -> Facts:
    wanted = entries(target)
    if x.shape is None or wanted is None:
        return Facts(x.dtype, fresh_shape(x.rank))
    sizes = [size if size is not None and size >= 0 else fresh() for size in wanted]
    by_axis = dict(zip(positive_axes(node.attrs.get("axes") or range(len(x.shape)), len(x.shape)), sizes))
    return Facts(x.dtype, tuple(by_axis.get(axis, size) for axis, size in enumerate(x.shape)))
