"""The facts of a model's inputs, as it declares them."""

from __future__ import annotations

from collections.abc import Callable

from onnx import TensorShapeProto, TypeProto

from ..dims import Size, symbol
from ..graph.facts import UNKNOWN, Facts
from ..graph.nodes import Value
from ..graph.types import PLACEHOLDER_NAMES


def input_facts(value: Value) -> Facts:
    """Equal names are equal dims. A dim without a real name is one of its own, called after its place."""

    def read_dim(dim: TensorShapeProto.Dimension, axis: int) -> Size:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        return symbol(f"{value.name}[{axis}]" if dim.dim_param in PLACEHOLDER_NAMES else dim.dim_param)

    return UNKNOWN if value.declared is None else facts_of_type(value.declared.type, read_dim)


def facts_of_type(proto: TypeProto, read_dim: Callable[[TensorShapeProto.Dimension, int], Size]) -> Facts:
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        tensor = proto.tensor_type
        if not tensor.HasField("shape"):
            return Facts(tensor.elem_type)
        return Facts(tensor.elem_type, tuple(read_dim(dim, axis) for axis, dim in enumerate(tensor.shape.dim)))
    if kind == "sequence_type":  # whose elements may differ in shape, whatever their dims are called
        element = facts_of_type(proto.sequence_type.elem_type, read_dim)
        return Facts(kind="sequence", element=element._replace(shape=None))
    if kind == "optional_type":
        return Facts(kind="optional", element=facts_of_type(proto.optional_type.elem_type, read_dim))
    return UNKNOWN if kind is None else Facts(kind="other")
