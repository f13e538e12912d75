"""The facts of a model's inputs, as it declares them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from onnx import GraphProto, TensorShapeProto, TypeProto

from ..dims import Dim, Size, symbol
from ..graph.facts import UNKNOWN, Facts
from ..graph.nodes import Graph, Value
from ..graph.types import PLACEHOLDER_NAMES


class Axis(NamedTuple):
    """A dynamic axis of an input. Runtimes do not check that axes of one name agree, so each has its own symbol."""

    input: str
    position: int
    name: str  # as `dim_name` gives it
    symbol: Dim  # called by that name if no earlier axis has it, and else after its place
    proto: TensorShapeProto.Dimension

    @property
    def place(self) -> str:
        return place_name(self.input, self.position)


def place_name(owner: str, position: int) -> str:
    return f"{owner}[{position}]"


def dim_name(owner: str, dim: TensorShapeProto.Dimension, position: int) -> str | None:
    """None for a number. A dim without a real name is called after its place."""
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return None
    return place_name(owner, position) if dim.dim_param in PLACEHOLDER_NAMES else dim.dim_param


def input_axes(graph: GraphProto) -> list[Axis]:
    axes: dict[str, Axis] = {}
    for info in graph.input:
        for position, dim in enumerate(dims_in(info.type)):
            if (name := dim_name(info.name, dim, position)) is not None:
                own = place_name(info.name, position) if name in axes else name
                while own in axes:
                    own += "'"
                axes[own] = Axis(info.name, position, name, symbol(own), dim)
    return list(axes.values())


def axes_by_name(axes: Sequence[Axis]) -> dict[str, list[Axis]]:
    """What a caller can speak of: all axes of a name, or the one at a place."""
    named: dict[str, list[Axis]] = {}
    for axis in axes:
        named.setdefault(axis.name, []).append(axis)
    return {axis.place: [axis] for axis in axes} | named


def dims_in(proto: TypeProto) -> Sequence[TensorShapeProto.Dimension]:
    """Of a tensor, or of the one in an optional."""
    inner = proto.optional_type.elem_type if proto.HasField("optional_type") else proto
    return inner.tensor_type.shape.dim[:]


def input_facts(graph: Graph) -> dict[Value, Facts]:
    symbols = {(axis.input, axis.position): axis.symbol for axis in input_axes(graph.proto)}

    def facts_of(value: Value) -> Facts:
        if (info := value.declared) is None:
            return UNKNOWN
        return facts_of_type(
            info.type, lambda dim, position: symbols.get((info.name, position), dim.dim_value)
        )

    return {value: facts_of(value) for value in graph.inputs}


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
