"""Operators that move, pick or repeat elements."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from ...dims import Size, ceil_div, known, maximum, minimum
from ...graph.facts import FLOAT, INTEGER_RANGES, MAX_CONTENTS, Facts, Shape
from ...graph.nodes import Node
from ...operators import END_MARKERS
from ..registry import CannotRun, as_numbers, fresh, infers, positive_axes, positive_axis, replaced
from .elementwise import as_array, broadcast_shapes, is_followed, with_contents
from .views import entries, sizes_in

_BEYOND_ANY_DIM = 2**62


def _moved(x: Facts, shape: Shape | None, move: Callable[[np.ndarray], np.ndarray]) -> Facts:
    if x.contents is None or not is_followed(x.dtype, shape):
        return Facts(x.dtype, shape)
    return with_contents(x.dtype, shape, np.asarray(move(as_array(x)), object).ravel().tolist())


@infers("Transpose")
def transpose(node: Node, x: Facts) -> Facts:
    if x.shape is None:
        return Facts(x.dtype)
    perm = node.attrs.get("perm", range(len(x.shape))[::-1])
    if sorted(perm) != list(range(len(x.shape))):
        raise CannotRun(f"{list(perm)} is not a permutation of {len(x.shape)} axes")
    return _moved(x, tuple(x.shape[axis] for axis in perm), lambda array: array.transpose(perm))


@infers("Concat")
def concat(node: Node, *parts: Facts) -> Facts:
    dtype = next((part.dtype for part in parts if part.dtype), 0)
    shapes = [part.shape for part in parts if part.shape is not None]
    if not shapes:
        return Facts(dtype)
    if len({len(shape) for shape in shapes}) > 1:
        raise CannotRun("its operands differ in rank")
    axis = positive_axis(node.attrs["axis"], len(shapes[0]))
    filled = [shape for shape in dict.fromkeys(shapes) if 0 not in shape] or shapes[
        :1
    ]  # runtimes skip the empty
    for shape in filled[1:]:
        for index, (a, b) in enumerate(zip(filled[0], shape)):
            if index != axis and a != b:
                known().learn_equal(a, b)
    length: Size = sum(size * count for size, count in Counter(shape[axis] for shape in shapes).items())
    shape = (
        *filled[0][:axis],
        length if len(shapes) == len(parts) else fresh(length),
        *filled[0][axis + 1 :],
    )
    if all(part.contents is None for part in parts) or not is_followed(dtype, shape):
        return Facts(dtype, shape)
    if not all(is_followed(dtype, part.shape) for part in parts):
        return Facts(dtype, shape)
    if len(shape) == 1:
        return with_contents(dtype, shape, [item for part in parts for item in entries(part) or ()])
    arrays = [as_array(part) for part in parts if part.size != 0]
    return with_contents(dtype, shape, np.concatenate(arrays, axis).ravel().tolist() if arrays else [])


@infers("Split")
def split(node: Node, x: Facts, lengths: Facts | None = None) -> list[Facts]:
    count = len(node.outputs)
    if x.shape is None:
        return [Facts(x.dtype)] * count
    axis = positive_axis(node.attrs["axis"], len(x.shape))
    total = x.shape[axis]
    if lengths is not None and lengths.size == count > MAX_CONTENTS:  # of so many, only the bounds are known
        low, high, _ = lengths.range
        pieces = [int(low) if low == high >= 0 else fresh() for _ in range(count)]
        return [Facts(x.dtype, replaced(x.shape, axis, size)) for size in pieces]
    if lengths is not None and lengths.size != 0:
        sizes = sizes_in(lengths) or [fresh() for _ in range(count)]
        if len(sizes) != count:
            raise CannotRun(f"it has {len(sizes)} sizes for {count} results")
    elif "num_outputs" in node.attrs:
        chunk = ceil_div(total, count)
        sizes = [*[chunk] * (count - 1), total - chunk * (count - 1)]
        if not sizes[-1] >= 0:  # where there is too little for the last one, runtimes go their own ways
            sizes = [chunk, *(fresh(0, chunk) for _ in range(count - 1))]
            return [Facts(x.dtype, replaced(x.shape, axis, size)) for size in sizes]
    else:
        sizes = [total // count] * count
    known().learn_equal(sum(sizes), total)
    return [_part(x, axis, end - size, end) for size, end in zip(sizes, itertools.accumulate(sizes))]


def _part(x: Facts, axis: int, start: Size, end: Size) -> Facts:
    shape = x.shape and replaced(x.shape, axis, end - start)
    if not isinstance(start, int) or not isinstance(end, int):
        return Facts(x.dtype, shape)
    return _moved(x, shape, lambda array: array.take(range(start, end), axis) if end > start else array[:0])


def slice_range(length: Size, start: Size, end: Size, step: Size) -> tuple[Size, Size] | None:
    """The first index that a Slice takes from an axis, and how many it takes. None if that is not known."""
    is_forward = step >= 0  # a step of 0 fails
    if not is_forward and (not step <= 0 or end in END_MARKERS):
        return None  # on these ends onnxruntime and the specification disagree
    low, high = (0, length) if is_forward else (-1, length - 1)
    first = _clamped(start, length, 0, high)
    stop = high if end in END_MARKERS else _clamped(end, length, low, high)
    distance, stride = (stop - first, step) if is_forward else (first - stop, -step)
    return first, ceil_div(maximum(distance, 0), stride)


def _clamped(index: Size, length: Size, low: Size, high: Size) -> Size:
    if isinstance(index, int) and abs(index) >= _BEYOND_ANY_DIM:
        return high if index > 0 else minimum(low, high)
    if index >= 0:
        return minimum(index, high)
    if index < 0 and low == 0 and high == length:  # spelled so that x[:-1] is as long as x[1:]
        return length - minimum(-index, length)
    if index < 0:
        return minimum(maximum(index + length, low), high)
    is_negative = minimum(maximum(-index, 0), 1)
    return minimum(maximum(index + length * is_negative, low), high)


@infers("Slice")
def slice_(
    node: Node, x: Facts, starts: Facts, ends: Facts, axes: Facts | None = None, steps: Facts | None = None
) -> Facts:
    if steps is not None and 0 in (steps.contents or ()):
        raise CannotRun("a step is 0")
    if x.shape is None:
        return Facts(x.dtype)
    vectors = [vector and entries(vector) for vector in (starts, ends, axes, steps)]
    counts = {len(vector) for vector in vectors if vector is not None}
    if len(counts) > 1:
        raise CannotRun("its starts, ends, axes and steps differ in length")
    if not counts or (axes is not None and axes.ints is None):
        return Facts(x.dtype, tuple(fresh(0, size) for size in x.shape))
    count = counts.pop()
    unknown = [None] * count
    chosen = positive_axes(range(count) if axes is None else axes.ints or (), len(x.shape))
    strides = [1] * count if steps is None else vectors[3] or unknown
    shape, picks = list(x.shape), {}
    for axis, start, end, step in zip(chosen, vectors[0] or unknown, vectors[1] or unknown, strides):
        taken = (
            None
            if start is None or end is None or step is None
            else slice_range(shape[axis], start, end, step)
        )
        first, shape[axis] = taken or (None, fresh(0, shape[axis]))
        if isinstance(first, int) and isinstance(length := shape[axis], int) and isinstance(step, int):
            picks[axis] = range(first, first + length * step, step)
    if len(picks) < count or x.contents is None:
        return Facts(x.dtype, tuple(shape))
    indices = [np.array(picks.get(axis, range(size)), int) for axis, size in enumerate(as_numbers(x.shape))]
    return _moved(x, tuple(shape), lambda array: array[np.ix_(*indices)])


@infers("Gather")
def gather(node: Node, x: Facts, indices: Facts) -> Facts:
    if x.shape is None or indices.shape is None:
        return Facts(x.dtype)
    axis = positive_axis(node.attrs["axis"], len(x.shape))
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if not (chosen := indices.ints):
        return Facts(x.dtype, shape)
    if all(size > 0 for size in shape):
        known().learn_at_most(max(max(chosen) + 1, -min(chosen)), x.shape[axis])
    return _moved(x, shape, lambda array: array.take(chosen, axis)) if x.contents else Facts(x.dtype, shape)


@infers("Expand")
def expand(node: Node, x: Facts, target: Facts) -> Facts:
    sizes = sizes_in(target)
    shape = None if sizes is None else broadcast_shapes(x.shape, tuple(sizes))
    return _moved(x, shape, lambda array: np.broadcast_to(array, as_numbers(shape)))


@infers("Tile")
def tile(node: Node, x: Facts, repeats: Facts) -> Facts:
    counts = sizes_in(repeats)
    if x.shape is None or counts is None:
        rank = x.rank if counts is None else len(counts)
        return Facts(x.dtype, None if rank is None else tuple(fresh() for _ in range(rank)))
    if len(counts) != len(x.shape):
        raise CannotRun(f"it has {len(counts)} repeats for rank {len(x.shape)}")
    shape = tuple(size * count for size, count in zip(x.shape, counts))
    times = repeats.ints
    return Facts(x.dtype, shape) if times is None else _moved(x, shape, lambda array: np.tile(array, times))


@infers("Pad")
def pad(node: Node, x: Facts, pads: Facts, fill: Facts | None = None, axes: Facts | None = None) -> Facts:
    if x.shape is None:
        return Facts(x.dtype)
    rank = len(x.shape)
    if axes is not None and axes.ints is None:
        return Facts(x.dtype, tuple(fresh() for _ in x.shape))
    chosen = positive_axes(range(rank) if axes is None else axes.ints or (), rank)
    amounts = entries(pads) or [None] * (2 * len(chosen))
    if len(amounts) != 2 * len(chosen):
        raise CannotRun(f"it has {len(amounts)} pads for {len(chosen)} axes")
    shape = list(x.shape)
    for axis, before, after in zip(chosen, amounts, amounts[len(chosen) :]):
        shape[axis] = fresh() if before is None or after is None else shape[axis] + before + after
        known().learn_at_most(0, shape[axis])
    return Facts(x.dtype, tuple(shape))


@infers("ConstantOfShape")
def constant_of_shape(node: Node, target: Facts) -> Facts:
    fill = node.attrs.get("value")
    dtype = FLOAT if fill is None else fill.dtype
    sizes = sizes_in(target)
    shape = None if sizes is None else tuple(sizes)
    if fill is None or dtype not in INTEGER_RANGES or not is_followed(dtype, shape):
        return Facts(dtype, shape)
    return Facts(dtype, shape, (int(fill.array().item()),) * math.prod(as_numbers(shape)))
