"""Fourier transforms and their windows."""

from __future__ import annotations

from ...dims import Size
from ...graph.facts import Facts
from ...graph.nodes import Node
from ..registry import fresh, fresh_shape, infers, positive_axis, ranked, replaced, single


def _length(x: Facts | None) -> Size:
    length = single(x)
    return length if length is not None and length >= 0 else fresh()


@infers("BlackmanWindow", "HammingWindow", "HannWindow")
def window(node: Node, size: Facts) -> Facts:
    return Facts(node.attrs["output_datatype"], (_length(size),))


@infers("MelWeightMatrix")
def mel_weights(node: Node, bins: Facts, length: Facts, *frequencies: Facts) -> Facts:
    return Facts(node.attrs["output_datatype"], (_length(length) // 2 + 1, _length(bins)))


@infers("DFT")
def fourier_transform(node: Node, x: Facts, length: Facts | None = None, axis: Facts | None = None) -> Facts:
    chosen = node.attrs.get("axis", -2) if axis is None else single(axis)
    if x.shape is None or not isinstance(chosen, int):
        return Facts(x.dtype, fresh_shape(x.rank))
    size = x.shape[positive_axis(chosen, len(x.shape))] if length is None else _length(length)
    if node.attrs["onesided"] and node.attrs["inverse"]:
        size, parts = fresh() if length is None else size, 1
    else:
        size, parts = size // 2 + 1 if node.attrs["onesided"] else size, 2
    return Facts(x.dtype, (*replaced(x.shape, chosen, size)[:-1], parts))


@infers("STFT")
def short_time_fourier_transform(
    node: Node, x: Facts, step: Facts, window: Facts | None = None, length: Facts | None = None
) -> Facts:
    batch, samples = x.shape[:2] if x.shape and len(x.shape) > 1 else (fresh(), fresh())
    width = ranked(window, 1)[0] if window is not None else _length(length)
    hop = single(step)
    frames = (samples - width) // hop + 1 if hop is not None and hop > 0 and samples >= width else fresh()
    return Facts(x.dtype, (batch, frames, width // 2 + 1 if node.attrs["onesided"] else width, 2))
