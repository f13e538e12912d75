"""Inference for the operators that have no function of their own."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
from onnx import TensorProto, TensorShapeProto, TypeProto

from ..dims import Size
from ..graph.facts import UNKNOWN, Facts
from ..graph.node_protos import standalone_proto
from ..graph.nodes import Node, Value
from .interface import facts_of_type
from .joining import VARYING, instantiated


def infer_unknown(node: Node) -> list[Facts]:
    """Stored dims are often stale, so only the stored type and rank are believed."""
    return [stored_facts(value) for value in node.outputs]


def needs_stored_types(node: Node, operands: Sequence[Facts | None]) -> bool:
    """Whether the operator and its operands may leave the results' types open."""
    if node.operator.schema is None or node.op == "Constant":
        return True
    return "tensor" in [x.kind for x in operands if x is not None and not x.dtype]


def stored_facts(value: Value) -> Facts:
    if value.declared is None:
        return UNKNOWN
    return instantiated(facts_of_type(value.declared.type, lambda dim, axis: VARYING))


def infer_with_onnx(node: Node, *operands: Facts | None) -> list[Facts]:
    """onnx's own inference. It carries a symbolic dim through, but does no arithmetic on it."""
    schema = node.operator.schema
    if schema is None or needs_stored_types(node, operands):
        return infer_unknown(node)
    proto = standalone_proto(node, [facts is not None for facts in operands])
    names: dict[Size, str] = {}
    types: dict[str, TypeProto] = {}
    data: dict[str, TensorProto] = {}
    for name, facts in zip(proto.input, operands):
        if facts is not None:
            types[name] = _type_proto(facts, names)
            if facts.constant is not None:
                facts.constant.write_into(data.setdefault(name, TensorProto()))
    opsets = [onnx.helper.make_opsetid(proto.domain, node.operator.opset)]
    try:
        inferred = onnx.shape_inference.infer_node_outputs(schema.source, proto, types, data, None, opsets)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
        return []  # which may only mean that it wants to know more about the operands
    sizes = {name: size for size, name in names.items()}

    def read_dim(dim: TensorShapeProto.Dimension, axis: int) -> Size:
        is_number = dim.HasField("dim_value") and dim.dim_value >= 0
        return dim.dim_value if is_number else sizes.get(dim.dim_param, VARYING)

    return [instantiated(facts_of_type(inferred.get(name, TypeProto()), read_dim)) for name in proto.output]


def _type_proto(facts: Facts, names: dict[Size, str]) -> TypeProto:
    if facts.kind != "tensor":
        return TypeProto()
    dims = [x if isinstance(x, int) else names.setdefault(x, f"d{len(names)}") for x in facts.shape or ()]
    return onnx.helper.make_tensor_type_proto(facts.dtype, None if facts.shape is None else dims)
