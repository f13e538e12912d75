"""The sizes that several models all take."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from onnx import GraphProto

from ..engine import Settings
from ..graph.bundle import Bundle
from ..tracker.assumptions import recorded_assumptions
from ..tracker.interface import input_axes
from .feeds import declared_shape, required_inputs


def settings_for_all(original: Bundle, others: Sequence[Bundle], settings: Settings) -> Settings:
    """The settings for `original`, with the dims and the assumptions that the others were made with."""
    dims: dict[str, int] = {}
    for other in others:
        dims |= _pinned_dims(original.proto.graph, other.proto.graph)
    recorded = [text for bundle in (original, *others) for text in recorded_assumptions(bundle.proto)]
    return dataclasses.replace(settings, dims={**dims, **settings.dims}, assume=[*settings.assume, *recorded])


def _pinned_dims(original: GraphProto, other: GraphProto) -> dict[str, int]:
    """The original's dynamic axes that are numbers in the other model, by their places."""
    shapes = {name: declared_shape(name, declared) for name, declared in required_inputs(other).items()}
    axes = (axis for axis in input_axes(original) if axis.position < len(shapes.get(axis.input, ())))
    return {axis.place: size for axis in axes if isinstance(size := shapes[axis.input][axis.position], int)}
