"""The protos of nodes that were not read from one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, NodeProto

from ..operators import Operator, split_key
from .nodes import Node, Value
from .tensors import Tensor

# Runtimes get these defaults wrong. OpenCV splits along axis 1. In MNN, ReduceL2 keeps no dims and Resize interpolates.
_ALWAYS_WRITTEN = ("axis", "keepdims", "mode")


def attribute_protos(operator: Operator, operands: Iterable[Value | None]) -> list[AttributeProto]:
    """The attributes of a node that has no proto. `operands` is its own from the second on."""
    types = operator.schema.attribute_types if operator.schema else {}
    values = dict(operator.given)
    values |= {name: operator.attrs[name] for name in _ALWAYS_WRITTEN if name in operator.attrs}
    for name, operand in zip(operator.as_attributes, operands):
        if operand is not None:
            is_list = types[name] in (AttributeProto.INTS, AttributeProto.FLOATS)
            values[name] = operand.array.ravel().tolist() if is_list else operand.array.item()
    return [attribute_proto(name, value, types.get(name)) for name, value in values.items()]


def standalone_proto(node: Node, present: Sequence[bool]) -> NodeProto:
    """The node as the model's opset spells it, with operands and results named after their positions."""
    domain, name = split_key(node.op)
    present = present[:1] if node.operator.as_attributes else present
    return NodeProto(
        op_type=name,
        domain=domain,
        input=[f"x{index}" if is_present else "" for index, is_present in enumerate(present)],
        output=[f"y{index}" for index in range(len(node.outputs))],
        attribute=attribute_protos(node.operator, node.inputs[1:]),
    )


def attribute_proto(name: str, value: Any, kind: Any) -> AttributeProto:
    if isinstance(value, AttributeProto):
        return value
    if isinstance(value, Tensor):
        attribute = AttributeProto(name=name, type=AttributeProto.TENSOR)
        value.write_into(attribute.t)
        return attribute
    return onnx.helper.make_attribute(
        name, float(value) if kind == AttributeProto.FLOAT else value, attr_type=kind
    )
