"""What opset conversion knows about values. Each fact is derived when the first node asks for it."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from functools import cached_property

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper

from ..graph.protos import Body, is_weight, nested

DEFAULT_DOMAINS = ("", "ai.onnx")
_INFERENCE_ERRORS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError)


class BodyFacts:
    """The values of a main graph, a training graph or a function, with those of its subgraphs."""

    def __init__(self, bodies: list[Body], model_to_infer: ModelProto | None) -> None:
        """`model_to_infer` has these values in its main graph. Without it no type is known."""
        self.lacked_rank = False
        self._bodies = bodies
        self._model = model_to_infer
        self._numbers = itertools.count()

    def new_name(self, node: NodeProto) -> str:
        names = (f"{node.output[0]}_{number}" for number in self._numbers)
        return next(name for name in names if name not in self._definitions)

    def type_of(self, name: str) -> TypeProto:
        """The value's type, which is empty if it is unknown."""
        is_certain = self._definitions[name] == 1 and name in self._types
        return self._types[name] if is_certain else TypeProto()

    def is_last_axis(self, name: str, axis: int) -> bool:
        if axis == -1:
            return True
        rank = len(self.type_of(name).tensor_type.shape.dim)
        self.lacked_rank |= not rank
        return axis == rank - 1

    def small_constant(self, name: str) -> TensorProto | None:
        tensor = self._constants.get(name)
        if tensor is None or self._definitions[name] != 1 or tensor.data_location:
            return None
        return None if is_weight(tensor.data_type, math.prod(tensor.dims)) else tensor

    def is_stored(self, name: str) -> bool:
        return name in self._constants

    def is_used(self, name: str) -> bool:
        return bool(name) and name in self._uses

    @cached_property
    def _definitions(self) -> Counter[str]:
        """How often each name is defined. Branches may reuse a name for another value."""
        names: Counter[str] = Counter()
        for body in self._bodies:
            names.update(name for node in body.node for name in node.output)
            if isinstance(body, GraphProto):
                names.update({value.name for value in (*body.input, *body.initializer)})
                names.update(sparse.values.name for sparse in body.sparse_initializer)
            else:
                names.update(body.input)
        return names

    @cached_property
    def _uses(self) -> set[str]:
        names = {name for body in self._bodies for node in body.node for name in node.input}
        return names | {getattr(output, "name", output) for body in self._bodies for output in body.output}

    @cached_property
    def _constants(self) -> dict[str, TensorProto]:
        constants = {}
        for body in self._bodies:
            if isinstance(body, GraphProto):
                inputs = {value.name for value in body.input}
                constants.update({t.name: t for t in body.initializer if t.name not in inputs})
            for node in body.node:
                if node.op_type == "Constant" and node.domain in DEFAULT_DOMAINS and len(node.attribute) == 1:
                    attribute = node.attribute[0]
                    if attribute.HasField("t"):
                        constants[node.output[0]] = attribute.t
                    elif ints := attribute.ints:
                        constants[node.output[0]] = helper.make_tensor(
                            "", TensorProto.INT64, [len(ints)], ints
                        )
        return constants

    @cached_property
    def _types(self) -> dict[str, TypeProto]:
        if self._model is None:
            return {}
        try:
            model = onnx.shape_inference.infer_shapes(_without_stored_shapes(self._model))
        except _INFERENCE_ERRORS:
            return {}  # every upgrade has a spelling that needs no types
        types = {}
        for graph in _graphs(model.graph):
            types.update(
                {t.name: helper.make_tensor_type_proto(t.data_type, t.dims) for t in graph.initializer}
            )
            types.update(
                {value.name: value.type for value in (*graph.output, *graph.value_info, *graph.input)}
            )
        return types


def _without_stored_shapes(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    for graph in _graphs(copy.graph):
        _forget_stored_shapes(graph)
    return copy


def _graphs(root: GraphProto) -> list[GraphProto]:
    return [body for body in nested(root) if isinstance(body, GraphProto)]


def _forget_stored_shapes(graph: GraphProto) -> None:
    """They are often stale. Only the type and rank of another domain's results cannot be derived again."""
    foreign = {name for node in graph.node if node.domain not in DEFAULT_DOMAINS for name in node.output}
    kept = [value for value in graph.value_info if value.name in foreign]
    graph.ClearField("value_info")
    graph.value_info.extend(kept)
    for value in graph.value_info:
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
