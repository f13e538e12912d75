"""Which inputs hold the batch, and on which axis."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Mapping
from typing import NamedTuple

from onnx import GraphProto, TensorShapeProto

from ..errors import OptionError, suggest
from ..graph.bundle import Bundle
from ..graph.protos import without_weights
from ..graph.types import PLACEHOLDER_NAMES

_RECURRENT = ("GRU", "LSTM", "RNN")
_KEEP_AXES = ("Cast", "Identity", "Slice", "Split")


class BatchInputs(NamedTuple):
    axes: dict[str, int]  # by input
    name: str  # of the new dim


def for_one_item(bundle: Bundle, given: Mapping[str, int | None]) -> tuple[Bundle, BatchInputs]:
    """A copy whose batch dims are all 1: behind one that was only renamed, the 1 is still baked in."""
    bundle = without_weights(bundle)
    graph = bundle.proto.graph
    axes = _batch_axes(graph, given)
    shapes = {info.name: info.type.tensor_type.shape.dim for info in graph.input}
    own = [shapes[name][axis].dim_param for name, axis in axes.items()]
    for name, axis in axes.items():
        shapes[name][axis].dim_value = 1
    taken = {dim.dim_param for dims in shapes.values() for dim in dims} | PLACEHOLDER_NAMES
    names = itertools.chain(own, ["batch"], (f"batch_{number}" for number in itertools.count(1)))
    return bundle, BatchInputs(axes, next(name for name in names if name not in taken))


def _batch_axes(graph: GraphProto, given: Mapping[str, int | None]) -> dict[str, int]:
    defaults = {tensor.name for tensor in graph.initializer}
    shapes = {info.name: info.type.tensor_type.shape.dim for info in graph.input if info.name not in defaults}
    for name, axis in given.items():
        if name not in shapes:
            raise OptionError(f"The model has no input {name!r}. {suggest(str(name), shapes)}")
        if axis is not None and not (isinstance(axis, numbers.Integral) and 0 <= axis < len(shapes[name])):
            raise OptionError(f"The input {name!r} has no axis {axis!r}.")
        if axis is not None and not _may_be_one(dim := shapes[name][axis]):
            raise OptionError(f"Axis {axis} of the input {name!r} has the size {dim.dim_value}, not 1.")
    time_major = _time_major_values(graph)
    usual = {name: int(name in time_major and len(dims) == 3) for name, dims in shapes.items() if dims}
    dims = {name: shapes[name][axis] for name, axis in usual.items() if name not in given}
    certain = [name for name, dim in dims.items() if dim.dim_value == 1 or "batch" in dim.dim_param.lower()]
    is_settled = certain or any(axis is not None for axis in given.values())
    chosen = certain if is_settled else [name for name, dim in dims.items() if _may_be_one(dim)]
    axes = {name: usual[name] for name in chosen} | {k: int(v) for k, v in given.items() if v is not None}
    if not axes:
        raise OptionError(
            "The batch cannot be freed: no input begins with an axis of size 1. Export the model with a batch "
            "of 1, or name the axis: batch_axes= in Python, --batch-axis INPUT=AXIS in the command."
        )
    return axes


def _may_be_one(dim: TensorShapeProto.Dimension) -> bool:
    return not dim.HasField("dim_value") or dim.dim_value in (1, -1)


def _time_major_values(graph: GraphProto) -> set[str]:
    """The steps and states that recurrent nodes read, which have the batch on their second axis."""
    names: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type in _RECURRENT and not any(a.name == "layout" and a.i for a in node.attribute):
            names.update(node.input[:1], node.input[5:7])
        elif node.op_type in _KEEP_AXES and not names.isdisjoint(node.output):
            names.update(node.input[:1])
    return names
