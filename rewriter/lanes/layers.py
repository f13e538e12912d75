"""The lanes of the layers for images and signals."""

from __future__ import annotations

from collections.abc import Iterable

from ..graph.nodes import Node
from .lane import Lane, finds, lane_of, other_axes


@finds("MeanVarianceNormalization")
def _standardization(node: Node) -> Iterable[Lane]:
    return other_axes(node, node.attrs["axes"]) if node.attrs["axes"] else ()


@finds(
    """AveragePool Conv ConvInteger ConvTranspose DepthToSpace GlobalAveragePool GlobalLpPool GlobalMaxPool
    GroupNormalization InstanceNormalization LpPool LRN QLinearConv SpaceToDepth"""
)
def _images(node: Node) -> list[Lane]:
    return [lane_of(node, {0: 0}, 0)]


@finds("MaxPool")
def _max_pool(node: Node) -> list[Lane]:
    return [] if any(value.uses for value in node.outputs[1:]) else _images(node)  # indices count all images


@finds("BatchNormalization")
def _batch_norm(node: Node) -> Iterable[Lane]:
    if len(node.outputs) > 1 or node.attrs.get("training_mode"):
        return ()
    return other_axes(node, [1]) if node.attrs.get("spatial", 1) and node.out.rank > 1 else _images(node)


@finds("GridSample")
def _grid_sample(node: Node) -> list[Lane]:
    return [lane_of(node, {0: 0, 1: 0}, 0), lane_of(node, {0: 1}, 1)]


@finds("ReverseSequence")
def _reverse_sequence(node: Node) -> list[Lane]:
    axis = node.attrs["batch_axis"]
    return [lane_of(node, {0: axis, 1: 0}, axis)]


@finds("GRU LSTM RNN")
def _recurrent(node: Node) -> list[Lane]:
    axis = 0 if node.attrs.get("layout") else 1
    return [lane_of(node, {0: axis, 4: 0, 5: axis, 6: axis}, 2 * axis, axis)]


@finds("STFT")
def _spectrum(node: Node) -> list[Lane]:
    return [lane_of(node, {0: 0}, 0)]
