"""Shapes that the caller gives for inputs, and their effect on the outputs' shapes."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from onnx import GraphProto, TypeProto

from ..errors import OptionError, suggest
from ..graph.types import PLACEHOLDER_NAMES
from ..tracker.interface import dim_name

InputShapes: TypeAlias = Mapping[str, Sequence[int | str | None]]


def pin_input_shapes(graph: GraphProto, shapes: InputShapes, dims: Mapping[str, int]) -> dict[str, int]:
    """`dims`, and the dims that the shapes fix. Ranks and names that the graph lacks are written into it."""
    inputs = {info.name: info.type for info in graph.input}
    pinned = dict(dims)
    for name, shape in shapes.items():
        if name not in inputs:
            raise OptionError(f"The model has no input {name!r}. {suggest(str(name), inputs)}")
        _check_shape(name, shape)
        tensor = _tensor_of_rank(name, inputs[name], len(shape))
        for axis, (dim, size) in enumerate(zip(tensor.shape.dim, shape)):
            own = dim_name(name, dim, axis)
            if size in (None, -1, "?", dim.dim_value if own is None else own):
                continue
            if own is None or (isinstance(size, str) and dim.dim_param not in PLACEHOLDER_NAMES):
                raise OptionError(
                    f"Axis {axis} of the input {name!r} cannot be {size!r}: its shape is {_text(tensor)}. "
                    "Give -1 to leave an axis as it is."
                )
            if isinstance(size, str):
                dim.dim_param = size
            elif size is not None and pinned.setdefault(own, size) != size:
                raise OptionError(
                    f"The dim {own!r} cannot be both {pinned[own]} and {size} (axis {axis} of {name!r}). "
                    "Give it one size."
                )
    return pinned


def _check_shape(name: str, shape: object) -> None:
    def is_size(size: object) -> bool:
        return (
            size is None or isinstance(size, str) or (isinstance(size, numbers.Integral) and int(size) >= -1)
        )

    if not isinstance(shape, list | tuple) or not all(map(is_size, shape)):
        raise OptionError(f"{shape!r} is not a shape for the input {name!r}. Give one like [1, 3, 224, 224].")


def _tensor_of_rank(name: str, declared: TypeProto, rank: int) -> TypeProto.Tensor:
    if not declared.HasField("tensor_type"):
        raise OptionError(f"The input {name!r} is not a tensor, so it has no shape to fix.")
    tensor = declared.tensor_type
    if not tensor.HasField("shape"):
        tensor.shape.SetInParent()
        for _ in range(rank):
            tensor.shape.dim.add()
    if len(tensor.shape.dim) != rank:
        raise OptionError(
            f"The input {name!r} has rank {len(tensor.shape.dim)}, not {rank}: its shape is {_text(tensor)}."
        )
    return tensor


def _text(tensor: TypeProto.Tensor) -> str:
    dims = (str(dim.dim_value) if dim.HasField("dim_value") else dim.dim_param for dim in tensor.shape.dim)
    return f"[{', '.join(dim or '?' for dim in dims)}]"


def take_output_names(graph: GraphProto) -> list[list[str]]:
    """Remove and return the names of the outputs' dims, so that a derived number can take their place."""
    names = [[dim.dim_param for dim in info.type.tensor_type.shape.dim] for info in graph.output]
    for info in graph.output:
        for dim in info.type.tensor_type.shape.dim:
            dim.ClearField("dim_param")
    return names


def restore_output_names(graph: GraphProto, names: list[list[str]]) -> None:
    """Give the dims that are still dynamic their names back."""
    for info, own in zip(graph.output, names):
        if len(dims := info.type.tensor_type.shape.dim) == len(own):
            for dim, name in zip(dims, own):
                if name not in PLACEHOLDER_NAMES and not dim.HasField("dim_value"):
                    dim.dim_param = name
