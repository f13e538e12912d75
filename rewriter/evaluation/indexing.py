"""Kernels that pick, place and repeat elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..graph.nodes import Node
from ..operators import END_MARKERS
from .kernels import KERNELS, Array, computes, is_plain, require, without_nan


@computes("Reshape")
def _reshape(node: Node, x: Array, target: Array) -> Array:
    sizes = target.tolist()
    require(min(sizes, default=0) >= -1)
    copies = not node.attrs.get("allowzero")
    return x.reshape([x.shape[axis] if size == 0 and copies else size for axis, size in enumerate(sizes)])


@computes("Flatten")
def _flatten(node: Node, x: Array) -> Array:
    axis = node.attrs["axis"]
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@computes("Squeeze")
def _squeeze(node: Node, x: Array, axes: Array | None = None) -> Array:
    require(axes is None or axes.size or 1 not in x.shape)
    return x.squeeze(None if axes is None else tuple(axes.ravel().tolist()))


@computes("Slice")
def _slice(
    node: Node, x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    picks: list[Any] = [slice(None)] * x.ndim
    chosen = range(starts.size) if axes is None else axes.tolist()
    strides = [1] * starts.size if steps is None else steps.tolist()
    for axis, start, end, step in zip(chosen, starts.tolist(), ends.tolist(), strides, strict=True):
        require(step > 0 or end not in END_MARKERS)
        picks[axis] = slice(
            max(start, -x.shape[axis]), end, step
        )  # ONNX clamps the start to the first element
    return x[tuple(picks)]


@computes("Split")
def _split(node: Node, x: Array, lengths: Array | None = None) -> list[Array]:
    axis, count = node.attrs["axis"], len(node.outputs)
    total = x.shape[axis]
    if lengths is not None and lengths.size:
        require(lengths.sum() == total and lengths.min() >= 0)
        return np.split(x, lengths.cumsum()[:-1], axis)
    require(total % count == 0 or "num_outputs" in node.attrs)
    return np.split(x, -(-total // count) * np.arange(1, count), axis)


@computes("Pad")
def _pad(node: Node, x: Array, pads: Array, fill: Array | None = None, axes: Array | None = None) -> Array:
    widths, mode = np.zeros((x.ndim, 2), np.int64), node.attrs["mode"]
    widths[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
    require(is_plain(x) and (widths >= 0).all())
    if mode == "constant":
        return np.pad(x, widths, constant_values=0 if fill is None else fill.reshape(()))
    require(mode == "edge" or (widths.max(axis=1) < x.shape).all())
    return np.pad(x, widths, mode)


@computes("Tile")
def _tile(node: Node, x: Array, repeats: Array) -> Array:
    require(repeats.shape == (x.ndim,))
    return np.tile(x, repeats.tolist())


@computes("Trilu")
def _trilu(node: Node, x: Array, diagonal: Array | None = None) -> Array:
    require(is_plain(x) and x.ndim >= 2)
    reach = max(x.shape[-2:])
    offset = 0 if diagonal is None else min(max(diagonal.item(), -reach), reach)
    return np.triu(x, offset) if node.attrs["upper"] else np.tril(x, offset)


@computes("ConstantOfShape")
def _constant_of_shape(node: Node, target: Array) -> Array:
    fill = node.attrs["value"].array() if "value" in node.attrs else np.zeros((), np.float32)
    return np.broadcast_to(fill.reshape(()), target.tolist())


@computes("OneHot")
def _one_hot(node: Node, indices: Array, depth: Array, values: Array) -> Array:
    count = int(depth.item())
    require(indices.dtype.kind == "i" and count > 0 and (node.operator.opset >= 11 or (indices >= 0).all()))
    is_hot = np.where(indices < 0, indices + count, indices)[..., None] == np.arange(count)
    return values[np.moveaxis(is_hot, -1, node.attrs["axis"]).astype(np.intp)]


def _along_axis(indices: Array, axis: int) -> tuple[Array, ...]:
    require(indices.size)
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return tuple(places)


@computes("GatherND")
def _gather_nd(node: Node, x: Array, indices: Array) -> Array:
    batch = node.attrs.get("batch_dims", 0)
    require(x.shape[:batch] == indices.shape[:batch] and indices.shape[-1])
    places = np.indices(indices.shape[:-1], sparse=True)[:batch]
    return x[(*places, *np.moveaxis(indices, -1, 0), ...)]


@computes("ScatterND", "ScatterElements", "Scatter")
def _scatter(node: Node, x: Array, indices: Array, updates: Array) -> Array:
    is_nd = node.op == "ScatterND"
    places = tuple(np.moveaxis(indices, -1, 0)) if is_nd else _along_axis(indices, node.attrs["axis"])
    result, reduction = x.copy(), node.attrs.get("reduction", "none")
    require(places and is_plain(x))
    if reduction == "none":
        result[places] = updates
        require(result[places].tobytes() == updates.tobytes())  # or else the order of the writes matters
    else:
        require(without_nan(x) is x and without_nan(updates) is updates)
        {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[reduction].at(
            result, places, updates
        )
    return result


@computes("NonZero")
def _non_zero(node: Node, x: Array) -> Array:
    require(is_plain(x))
    return np.array(np.nonzero(x), np.int64)


KERNELS.update(
    Concat=lambda node, *parts: np.concatenate(parts, node.attrs["axis"]),
    Expand=lambda node, x, target: np.broadcast_to(x, np.broadcast_shapes(x.shape, target.tolist())),
    Gather=lambda node, x, indices: np.asarray(x.take(indices, node.attrs["axis"]), x.dtype),
    GatherElements=lambda node, x, indices: x[_along_axis(indices, node.attrs["axis"])],
    Identity=lambda node, x: x,
    Shape=lambda node, x: np.array(x.shape[node.attrs.get("start", 0) : node.attrs.get("end")], np.int64),
    Size=lambda node, x: np.array(x.size, np.int64),
    Transpose=lambda node, x: x.transpose(node.attrs.get("perm")),
    Unsqueeze=lambda node, x, axes: np.expand_dims(x, tuple(axes.ravel().tolist())),
    Where=lambda node, choice, a, b: np.where(choice, a, b),
)
