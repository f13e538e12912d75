"""The facts of a model's inputs, as it declares them."""

from __future__ import annotations

from collections.abc import Callable

from onnx import TensorShapeProto, TypeProto

from ..dims import Size, symbol
from ..graph.facts import UNKNOWN, Facts
from ..graph.nodes import Value
from ..graph.types import PLACEHOLDER_NAMES


def dim_name(owner: str, dim: TensorShapeProto.Dimension, axis: int) -> str | None:
    """None for a number. A dim without a real name is one of its own, called after its place."""
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return None
    return f"{owner}[{axis}]" if dim.dim_param in PLACEHOLDER_NAMES else dim.dim_param


def input_facts(value: Value) -> Facts:
    """Equal names are equal dims."""

    def read_dim(dim: TensorShapeProto.Dimension, axis: int) -> Size:
        name = dim_name(value.name or "", dim, axis)
        return dim.dim_value if name is None else symbol(name)

    return UNKNOWN if value.declared is None else facts_of_type(value.declared.type, read_dim)


def facts_of_type(proto: TypeProto, read_dim: Callable[[TensorShapeProto.Dimension, int], Size]) -> Facts:
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        tensor = proto.tensor_type
        if not tensor.HasField("shape"):
            return Facts(tensor.elem_type)
        return Facts(
            tensor.elem_type, tuple(read_dim(dim, axis) for axis, dim in enumerate(tensor.shape.dim))
        )
    if kind == "sequence_type":  # whose elements may differ in shape, whatever their dims are called
        element = facts_of_type(proto.sequence_type.elem_type, read_dim)
        return Facts(kind="sequence", element=element._replace(shape=None))
    if kind == "optional_type":
        return Facts(kind="optional", element=facts_of_type(proto.optional_type.elem_type, read_dim))
    return UNKNOWN if kind is None else Facts(kind="other")
