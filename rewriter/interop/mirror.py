"""A copy of a few nodes in onnx-ir, for onnxscript's matcher, and the way back for what it proposes.

Each try gets a new mirror, since a proposal registers as a user of the values it reads even if it is dropped.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx import AttributeProto, TensorProto

from ..dims import Dim, Size, spell
from ..graph.model import default_domain
from ..graph.node_protos import attribute_protos
from ..graph.nodes import RETURN, Declined, Node, Value
from ..operators import DIMS, operand_attributes, split_key
from ..operators.schemas import plain_value
from ..patterns import op
from ..patterns.site import ACTIVE_SITE
from .ir_tensors import BorrowedTensor

USERS_SHOWN = 4  # of each value, beside the nodes that were asked for. One tells that a constant is shared.
Use = tuple[Node, int]


class Mirror:
    """`nodes` with their users, in the model's own spelling, with our shapes and constants.

    Constants are initializers, except at the uses in `constant_nodes`, which names a Constant's attribute.
    """

    def __init__(self, nodes: Sequence[Node], constant_nodes: Mapping[Use, str]) -> None:
        self.nodes: dict[Node, ir.Node] = {}
        self.graph = ir.Graph(
            [], [], nodes=[], opset_imports=dict(ACTIVE_SITE.get().model.opsets), name="mirror"
        )
        self.model = ir.Model(self.graph, ir_version=10)
        self._values: dict[Value, ir.Value] = {}
        self._originals: dict[ir.Value, Value] = {}
        self._names: set[str] = set()
        self._inner_dims: dict[Dim, str] = {}
        shown = dict.fromkeys(nodes)
        for value in dict.fromkeys(v for node in nodes for v in (*node.outputs, *_operands(node)) if v):
            users = (user for user, _ in value.uses if user not in shown and user.operator is not RETURN)
            shown.update(dict.fromkeys(itertools.islice(users, 1 if value.is_constant else USERS_SHOWN)))
        for node in shown:
            self._add_node(node)
        for node, copy in self.nodes.items():
            for index, value in enumerate(_operands(node)):
                if (attribute := constant_nodes.get((node, index))) is not None:
                    copy.replace_input_with(index, self._constant_node(value, attribute))
                elif value is not None:
                    copy.replace_input_with(index, self._values.get(value) or self._source(value))
        for value, mirrored in self._values.items():
            if value.node is not None and any(user.operator is RETURN for user, _ in value.uses):
                self.graph.outputs.append(mirrored)

    def original(self, value: ir.Value) -> Value:
        return self._originals[value]

    def translate(self, nodes: Iterable[ir.Node], results: Sequence[ir.Value]) -> list[Value]:
        """The results of a proposal, as drafts."""
        for node in nodes:
            self._originals.update(zip(node.outputs, self._draft(node)))
        return [self._ours(value) for value in results]

    def _add_node(self, node: Node) -> None:
        domain, name = split_key(node.op)
        self.nodes[node] = copy = ir.Node(
            domain,
            name,
            [None] * len(_operands(node)),
            map(ir.serde.deserialize_attribute, _attribute_protos(node)),
            outputs=[self._value(value) for value in node.outputs],
            name=node.label,
        )
        self.graph.append(copy)

    def _source(self, value: Value) -> ir.Value:
        """An operand whose producer is not shown."""
        copy = self._value(value)
        if value.node is not None:
            self.graph.append(ir.Node("rewriter", "Elsewhere", [], outputs=[copy]))
        elif value.is_constant:
            self.graph.register_initializer(copy)
        else:  # so is an initializer that is only a default
            self.graph.inputs.append(copy)
        return copy

    def _constant_node(self, value: Value, attribute: str) -> ir.Value:
        copy = self._describe(value)
        data = copy.const_value if attribute == "value" else value.array.tolist()
        self.graph.append(
            ir.Node("", "Constant", [], ir.convenience.convert_attributes({attribute: data}), outputs=[copy])
        )
        return copy

    def _value(self, value: Value) -> ir.Value:
        copy = self._values[value] = self._describe(value)
        return copy

    def _describe(self, value: Value) -> ir.Value:
        facts, name = value.facts, value.name
        if name is None or name in self._names:
            name = f"{name or 'value'}#{len(self._originals)}"
        if name:
            self._names.add(name)
        copy = ir.Value(name=name)
        if facts.kind == "tensor":
            copy.type = ir.TensorType(ir.DataType(facts.dtype)) if facts.dtype else None
            copy.shape = None if facts.shape is None else ir.Shape([self._dim(size) for size in facts.shape])
        if (tensor := value.tensor) is not None:
            dtype, shape = ir.DataType(tensor.dtype), ir.Shape(tensor.shape)
            copy.const_value = ir.LazyTensor(lambda: _ir_tensor(value), dtype, shape, cache=True, name=name)
        self._originals[copy] = value
        return copy

    def _dim(self, size: Size) -> int | str:
        """Dims have the same name if and only if they are known to be equal."""
        if isinstance(size, int):
            return size
        return spell(size) or self._inner_dims.setdefault(size, f"inner_dim_{len(self._inner_dims)}")

    def _ours(self, value: ir.Value) -> Value:
        if value not in self._originals:
            if value.const_value is None:
                raise ValueError(f"the replacement reads {value.name!r}, which is not in the graph")
            self._originals[value] = op.constant(_array(value.const_value))
        return self._originals[value]

    def _draft(self, node: ir.Node) -> list[Value]:
        domain = default_domain(node.domain)
        key = f"{domain}::{node.op_type}" if domain else node.op_type
        if key == "Constant" and (tensor := ir.convenience.get_const_tensor(node.outputs[0])) is not None:
            return [op.constant(_array(tensor))]
        operands = [value and self._ours(value) for value in node.inputs]
        attributes = {name: _plain(attribute) for name, attribute in node.attributes.items()}
        if domain:
            op.domain(domain, self.graph.opset_imports.get(domain))
        if len(operands) == 1:
            operands += [attributes.pop(name, None) for name in operand_attributes(key, op.opset)]
        return op.node(key, *operands, outputs=len(node.outputs), **attributes)


def _operands(node: Node) -> list[Any]:
    """As the model's opset spells them."""
    return [] if node.op == DIMS else node.inputs[:1] if node.operator.as_attributes else node.inputs


def _attribute_protos(node: Node) -> list[AttributeProto]:
    if node.op == DIMS:
        return []
    if node.proto is None or any(
        a.type in (AttributeProto.TENSOR, AttributeProto.GRAPH) for a in node.proto.attribute
    ):
        return attribute_protos(node.operator, node.inputs[1:])  # new protos, which a rule may do anything to
    return node.proto.attribute[
        :
    ]  # with the defaults that the exporter spelled out, which a pattern may ask for


def _ir_tensor(value: Value) -> ir.TensorProtocol:
    if value.dtype == TensorProto.STRING:
        return ir.tensor(value.array)
    return ir.Tensor(value.array, ir.DataType(value.dtype))


def _array(tensor: ir.TensorProtocol) -> np.ndarray:
    return BorrowedTensor(tensor).array()


def _plain(attribute: ir.Attr) -> Any:
    if attribute.value is None:
        return None
    if attribute.type == ir.AttributeType.TENSOR:
        return _array(attribute.as_tensor())
    value = plain_value(ir.serde.serialize_attribute(attribute))
    if not all(
        isinstance(item, int | float | str) for item in (value if isinstance(value, tuple) else [value])
    ):
        raise Declined(f"a new node cannot have an attribute of type {attribute.type.name}")
    return value
