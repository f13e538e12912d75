"""Operators whose results are chosen or counted by the data in their operands."""

from __future__ import annotations

import math

from ...dims import Size, ceil_div, maximum, minimum
from ...graph.facts import INT64, INTEGER_RANGES, Facts
from ...graph.nodes import Node
from ..registry import CannotRun, fresh, fresh_shape, infers, positive_axis, replaced, single
from .elementwise import is_followed, with_contents


@infers("GatherElements")
def gather_elements(node: Node, x: Facts, indices: Facts) -> Facts:
    return Facts(x.dtype, fresh_shape(x.rank) if indices.shape is None else indices.shape)


@infers("GatherND")
def gather_nd(node: Node, x: Facts, indices: Facts) -> Facts:
    if x.shape is None or not indices.shape or not isinstance(depth := indices.shape[-1], int):
        return Facts(x.dtype)
    return Facts(x.dtype, indices.shape[:-1] + x.shape[node.attrs.get("batch_dims", 0) + depth :])


@infers("Range")
def range_(node: Node, start: Facts, limit: Facts, delta: Facts) -> Facts:
    dtype = start.dtype or limit.dtype
    if dtype not in INTEGER_RANGES:
        return Facts(dtype, (_float_range_length(start, limit, delta),))
    first, last, step = single(start), single(limit), single(delta)
    if step == 0:
        raise CannotRun("its step is 0")
    if first is None or last is None or step is None or not (step >= 0 or step <= 0):
        return Facts(dtype, (fresh(),))
    distance, stride = (last - first, step) if step >= 0 else (first - last, -step)
    count = ceil_div(maximum(distance, 0), stride)
    if isinstance(count, int) and is_followed(dtype, (count,)):
        return with_contents(dtype, (count,), [first + step * index for index in range(count)])
    return Facts(dtype, (count,))


def _float_range_length(*operands: Facts) -> Size:
    arrays = [x.constant.array() for x in operands if x.constant is not None and x.size == 1]
    if len(arrays) < 3:
        return fresh()
    start, limit, delta = (array.item() for array in arrays)
    if not delta or not math.isfinite(ratio := (limit - start) / delta):
        return fresh()
    narrow = arrays[0].dtype.type  # the specification does not say in which precision to divide
    is_agreed = abs(ratio) < 2**15 and math.ceil(narrow(float(narrow(limit - start)) / delta)) == math.ceil(
        ratio
    )
    return max(math.ceil(ratio), 0) if is_agreed or ratio.is_integer() else fresh()


@infers("NonZero")
def non_zero(node: Node, x: Facts) -> Facts:
    return Facts(INT64, (x.rank or fresh(), fresh(0, x.size)))  # runtimes differ on a scalar


@infers("Compress")
def compress(node: Node, x: Facts, condition: Facts) -> Facts:
    axis = node.attrs.get("axis")
    if axis is None:
        return Facts(x.dtype, (fresh(0, condition.size),))
    if x.shape is None:
        return Facts(x.dtype)
    length = x.shape[positive_axis(axis, len(x.shape))]
    return Facts(x.dtype, replaced(x.shape, axis, fresh(0, length)))


@infers("Unique")
def unique(node: Node, x: Facts) -> list[Facts]:
    axis = node.attrs.get("axis")
    length = x.size if axis is None or x.shape is None else x.shape[positive_axis(axis, len(x.shape))]
    count = fresh() if length is None else fresh(minimum(length, 1) if axis is None else 0, length)
    shape = (count,) if axis is None else x.shape and replaced(x.shape, axis, count)
    inverse = Facts(INT64, (fresh() if length is None else length,))
    return [Facts(x.dtype, shape), Facts(INT64, (count,)), inverse, Facts(INT64, (count,))]


@infers("NonMaxSuppression")
def non_max_suppression(node: Node, boxes: Facts, scores: Facts, *limits: Facts | None) -> Facts:
    most, per_class = scores.size, single(limits[0]) if limits else None
    if scores.shape is not None and len(scores.shape) == 3 and per_class is not None:
        most = scores.shape[0] * scores.shape[1] * minimum(scores.shape[2], maximum(per_class, 0))
    return Facts(INT64, (fresh(0, most), 3))


@infers("OneHot")
def one_hot(node: Node, indices: Facts, depth: Facts, values: Facts) -> Facts:
    if indices.shape is None:
        return Facts(values.dtype)
    count = single(depth)
    if count is None and depth.constant is not None and depth.range.is_finite:
        count = int(depth.range.low)
    axis = positive_axis(node.attrs["axis"], len(indices.shape) + 1)
    size = count if count is not None and count >= 0 else fresh()
    return Facts(values.dtype, (*indices.shape[:axis], size, *indices.shape[axis:]))
