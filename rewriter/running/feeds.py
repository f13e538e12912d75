"""Random values for a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, TypeProto, helper

from ..tracker.interface import dim_name


def required_inputs(graph: GraphProto) -> dict[str, TypeProto]:
    """The inputs that have no default."""
    defaults = {tensor.name for tensor in graph.initializer}
    return {info.name: info.type for info in graph.input if info.name not in defaults}


def declared_shape(name: str, declared: TypeProto) -> list[int | str]:
    """Numbers and the names of dynamic dims, of a tensor or of what a container holds."""
    tensor = _tensor_type(declared)
    if not tensor.HasField("shape"):
        return [f"{name}[0]", f"{name}[1]"]  # any rank will do
    return [dim_name(name, dim, axis) or dim.dim_value for axis, dim in enumerate(tensor.shape.dim)]


def dynamic_dims(inputs: Mapping[str, TypeProto]) -> list[str]:
    dims = (dim for name, declared in inputs.items() for dim in declared_shape(name, declared))
    return list(dict.fromkeys(dim for dim in dims if isinstance(dim, str)))


def sizes_in(feed: Mapping[str, Any], inputs: Mapping[str, TypeProto]) -> dict[str, int]:
    """The sizes that the given values set for dynamic dims."""
    return {
        dim: size
        for name, value in feed.items()
        if name in inputs and isinstance(value, np.ndarray)
        for dim, size in zip(declared_shape(name, inputs[name]), value.shape)
        if isinstance(dim, str)
    }


def typed(value: Any, declared: TypeProto) -> Any:
    """A number or a nested list as an array of the input's type. Arrays and containers stay as they are."""
    if isinstance(value, np.ndarray) or not declared.HasField("tensor_type"):
        return value
    return np.asarray(value, helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type))


def random_value(
    name: str, declared: TypeProto, sizes: Mapping[str, int], integers: range, random: np.random.Generator
) -> Any:
    """Floats are normally distributed, and integers are drawn from `integers`."""
    shape = [sizes[dim] if isinstance(dim, str) else dim for dim in declared_shape(name, declared)]
    dtype = helper.tensor_dtype_to_np_dtype(_tensor_type(declared).elem_type or 1)

    def tensor() -> np.ndarray:
        if dtype.kind == "b":
            return np.asarray(random.random(shape) < 0.5)
        if dtype.kind in "iu":
            return np.asarray(random.integers(integers.start, integers.stop, shape)).astype(dtype)
        if dtype.kind == "O":
            return np.asarray(random.choice(["a", "b", "two words"], shape), dtype)
        return np.asarray(random.standard_normal(shape)).astype(dtype)

    return [tensor(), tensor()] if declared.HasField("sequence_type") else tensor()


def narrowed_for(graph: GraphProto, feed: Mapping[str, Any]) -> dict[str, Any]:
    """The feed with its floats as float16 where the graph takes that."""
    narrow = {info.name for info in graph.input if info.type.tensor_type.elem_type == TensorProto.FLOAT16}
    return {name: _narrowed(value) if name in narrow else value for name, value in feed.items()}


def _narrowed(value: Any) -> Any:
    """A mask's lowest float stays finite."""
    if value.dtype.kind != "f":
        return value
    limit = float(np.finfo(np.float16).max)
    return np.where(np.isfinite(value), np.clip(value, -limit, limit), value).astype(np.float16)


def _tensor_type(declared: TypeProto) -> TypeProto.Tensor:
    for container in ("optional_type", "sequence_type"):
        if declared.HasField(container):
            return _tensor_type(getattr(declared, container).elem_type)
    return declared.tensor_type
