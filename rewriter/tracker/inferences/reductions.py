"""Operators that reduce along axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ...dims import Size, known, maximum, minimum, product
from ...graph.facts import INT64, Facts, Shape
from ...graph.nodes import Node
from ...operators import REDUCTIONS
from ..registry import as_numbers, fresh, fresh_shape, infers, positive_axis, replaced, single
from .elementwise import as_array, is_followed, with_contents

_FOLDS: dict[str, Callable[[Sequence[Size]], Size]] = {
    "ReduceMax": lambda sizes: functools.reduce(maximum, sizes),
    "ReduceMin": lambda sizes: functools.reduce(minimum, sizes),
    "ReduceProd": product,
    "ReduceSum": sum,
}


def _reduced_shape(shape: Shape, axes: Sequence[int], keepdims: int) -> Shape:
    return tuple(
        1 if axis in axes else size for axis, size in enumerate(shape) if keepdims or axis not in axes
    )


@infers(*REDUCTIONS)
def reduce(node: Node, x: Facts, axes: Facts | None = None) -> Facts:
    keepdims = node.attrs["keepdims"]
    listed = () if axes is None or axes.size == 0 else axes.ints
    if listed == () and node.attrs.get("noop_with_empty_axes"):
        return Facts(x.dtype, x.shape, x.contents if node.op in _FOLDS else None)
    if x.shape is None:
        return Facts(x.dtype, () if listed == () and not keepdims else None)
    if listed is None:
        if keepdims:
            return Facts(x.dtype, tuple(1 if size == 1 else fresh(0, maximum(size, 1)) for size in x.shape))
        is_one_axis = axes is not None and axes.size == 1 and x.shape  # several might name one axis twice
        return Facts(x.dtype, fresh_shape(len(x.shape) - 1) if is_one_axis else None)
    chosen = sorted({positive_axis(axis, len(x.shape)) for axis in listed or range(len(x.shape))})
    shape = _reduced_shape(x.shape, chosen, keepdims)
    if node.op not in _FOLDS or not x.contents or not is_followed(x.dtype, shape):
        return Facts(x.dtype, shape)
    rows = (
        np.moveaxis(as_array(x), chosen, range(len(chosen)))
        .reshape(-1, math.prod(as_numbers(shape)))
        .T.tolist()
    )
    return with_contents(x.dtype, shape, [None if None in row else _FOLDS[node.op](row) for row in rows])


@infers("ArgMax", "ArgMin")
def arg_extreme(node: Node, x: Facts) -> Facts:
    if x.shape is None:
        return Facts(INT64)
    axis = positive_axis(node.attrs["axis"], len(x.shape))
    return Facts(INT64, _reduced_shape(x.shape, [axis], node.attrs["keepdims"]))


@infers("TopK")
def top_k(node: Node, x: Facts, k: Facts | None = None) -> list[Facts]:
    shape = x.shape
    if shape is not None:
        length, count = shape[positive_axis(node.attrs["axis"], len(shape))], single(k)
        if count is None:
            count = fresh(0, length)
        known().learn_at_most(0, count)
        known().learn_at_most(count, length)
        shape = replaced(shape, node.attrs["axis"], count)
    return [Facts(x.dtype, shape), Facts(INT64, shape)]
