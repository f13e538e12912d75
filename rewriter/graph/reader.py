"""Builds the working graph over a model's protos, which it never changes. Functions are inlined on the way."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Hashable, MutableMapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto

from ..errors import InvalidModelError
from ..operators import Operator
from ..operators.schemas import plain_value
from .bundle import Bundle
from .facts import Facts
from .functions import body_at_call, call_key, inlinable_functions, operator_key
from .model import Model, default_domain
from .nodes import Graph, Node, Value
from .ordering import describe, sorted_nodes
from .tensors import NUMPY_TYPES, ArrayTensor, ProtoTensor, Tensor

Scope: TypeAlias = MutableMapping[str, Any]  # values by name; "" is None, the omitted operand
_A = AttributeProto
_PLAIN = frozenset({_A.FLOAT, _A.INT, _A.STRING, _A.FLOATS, _A.INTS, _A.STRINGS})
_LITERAL_TYPES = {_A.FLOAT: "f4", _A.FLOATS: "f4", _A.INT: "i8", _A.INTS: "i8"}


def read_model(bundle: Bundle, freeze_defaults: bool = False, pure: Collection[str] = ()) -> Model:
    """Raises InvalidModelError for a cycle, a dangling operand, a name defined twice or damaged data."""
    if not bundle.proto.HasField("graph"):
        raise InvalidModelError("The model has no graph. Export it again.")
    for info in (*bundle.proto.graph.input, *bundle.proto.graph.output):
        if not isinstance(info.name, str):
            raise InvalidModelError(f"The name {info.name!r} is not UTF-8. Export the model again.")
    try:
        return _Reader(Model(bundle, pure), freeze_defaults, sort=False).read()
    except _Unsorted:
        return _Reader(Model(bundle, pure), freeze_defaults, sort=True).read()


class _Unsorted(Exception):
    pass


class _Reader:
    def __init__(self, model: Model, freeze_defaults: bool, sort: bool) -> None:
        self.model = model
        self.sort = sort
        self.defaults_are_constants = model.bundle.proto.ir_version < 4 or freeze_defaults
        self.functions = inlinable_functions(self.model)
        self.call_depth = 0
        # Most nodes repeat an earlier one's operator and attributes.
        self.signatures: dict[Hashable, tuple[Operator, list[Value | None]]] = {}
        self.literals: dict[bytes, Value] = {}

    def read(self) -> Model:
        self.fill(self.model.graph, None)
        return self.model

    def fill(self, graph: Graph, outer: Scope | None) -> None:
        proto, names = graph.proto, graph.names
        names[""] = None  # type: ignore[assignment]
        self.read_sources(graph)
        scope = names if outer is None else ChainMap(names, outer)
        self.read_nodes(proto.node, graph, scope, names)
        for info in (*proto.value_info, *proto.output):
            if (
                (value := names.get(info.name)) is not None
                and value.declared is None
                and value.name == info.name
            ):
                value.declared = info
        for index, info in enumerate(proto.output):
            if (value := scope.get(info.name)) is None:
                raise self.missing(f"The output {info.name!r}", "is produced by no node")
            graph.exit.inputs.append(value)
            value.uses[graph.exit, index] = None

    def read_sources(self, graph: Graph) -> None:
        proto, names = graph.proto, graph.names
        stored = {tensor.name: tensor for tensor in proto.initializer}
        for info in proto.input:
            if not (self.defaults_are_constants and info.name in stored):
                value = names[info.name] = Value(info.name)
                value.declared = info
                graph.inputs.append(value)
        annotated = {
            entry.value
            for note in proto.quantization_annotation
            for entry in note.quant_parameter_tensor_names
        }
        for name, initializer in stored.items():
            tensor = None if name in names or name in annotated else self.tensor(initializer, name)
            if tensor is not None:
                names[name] = self.constant(tensor, name)
            else:
                facts = Facts(initializer.data_type, tuple(initializer.dims))
                graph.opaque[names.setdefault(name, Value(name, None, facts))] = initializer
        for sparse in proto.sparse_initializer:
            name, facts = sparse.values.name, Facts(sparse.values.data_type, tuple(sparse.dims))
            graph.opaque[names.setdefault(name, Value(name, None, facts))] = sparse
        self.model.names.update(names)

    def tensor(self, proto: TensorProto, name: str) -> Tensor | None:
        if proto.data_type not in NUMPY_TYPES or min(proto.dims[:] or [0]) < 0:
            raise InvalidModelError(
                f"The tensor {name!r} has no valid type and shape. Export the model again."
            )
        return self.model.bundle.tensor(proto)

    def constant(self, tensor: Tensor, name: str) -> Value:
        try:
            value = self.model.constants.add(tensor, name)
        except ValueError:
            message = f"The data of the tensor {name!r} does not fit its shape {list(tensor.shape)}."
            raise InvalidModelError(f"{message} Export the model again.") from None
        self.model.stored_bytes += tensor.nbytes
        return value

    def read_nodes(self, protos: Sequence[NodeProto], graph: Graph, scope: Scope, own: Scope) -> None:
        """Append nodes to `graph`. They read names from `scope` and define names in `own`, its innermost part."""
        for proto in sorted_nodes(protos) if self.sort else protos:
            output_names = proto.output[:]
            try:
                inputs = [scope[name] for name in proto.input[:]]
            except KeyError as error:
                raise self.missing(
                    describe(proto), f"reads {error.args[0]!r}, which nothing defines"
                ) from None
            if self.functions and (function := self.functions.get(call_key(proto))) is not None:
                outputs = self.inline(function, proto, inputs, graph)
            elif proto.op_type == "Constant" and (value := self.read_constant(proto)) is not None:
                outputs = [value]
            else:
                node = self.read_node(proto, inputs, graph, scope)
                outputs = node.outputs = [Value(name, node) for name in output_names]
            for name, value in zip(output_names, outputs):
                if name:
                    if name in own:
                        raise InvalidModelError(
                            f"{describe(proto)} defines {name!r}, which is already defined."
                        )
                    own[name] = value
        self.model.names.update(own)

    def missing(self, subject: str, cause: str) -> Exception:
        return InvalidModelError(f"{subject} {cause}. Export the model again.") if self.sort else _Unsorted()

    def read_node(self, proto: NodeProto, inputs: list[Any], graph: Graph, scope: Scope) -> Node:
        while inputs and inputs[-1] is None and proto.op_type != "Loop":  # which needs both of its first two
            inputs.pop()
        attributes = proto.attribute[:]
        subgraphs = {}
        if attributes and any(attribute.type == _A.GRAPH for attribute in attributes):
            subgraphs = {
                a.name: self.read_subgraph(a.g, graph, scope) for a in attributes if a.type == _A.GRAPH
            }
            attributes = [attribute for attribute in attributes if attribute.type != _A.GRAPH]
        key = (proto.domain, proto.op_type, *[attribute.SerializeToString() for attribute in attributes])
        if (signature := self.signatures.get(key)) is None:
            signature = self.signatures[key] = self.read_signature(proto, attributes)
        operator, as_attributes = signature
        node = Node(operator, inputs + as_attributes if as_attributes else inputs, proto)
        node.graph = graph
        if subgraphs:
            node.subgraphs = subgraphs
            for subgraph in subgraphs.values():
                subgraph.owner = node
        for index, value in enumerate(node.inputs):
            if value is not None:
                value.uses[node, index] = None
        graph.nodes.append(node)
        self.model.nodes.append(node)
        return node

    def read_subgraph(self, proto: GraphProto, outer: Graph, scope: Scope) -> Graph:
        graph = Graph(proto, outer)
        self.model.graphs.append(graph)
        graph.is_inlined = self.call_depth > 0
        self.fill(graph, scope)
        return graph

    def read_signature(
        self, proto: NodeProto, attributes: Collection[AttributeProto]
    ) -> tuple[Operator, list[Value | None]]:
        """The operator, and the operands that the model's opset spells as attributes."""
        # Runtimes run their own domains without an import, so such a node is merely one that we do not know.
        if not self.model.opsets:
            raise InvalidModelError(f"{describe(proto)} has no meaning, since the model imports no opset.")
        if any(attribute.type == _A.GRAPHS for attribute in attributes):
            raise InvalidModelError(
                f"{describe(proto)} has a list of graphs as an attribute, which is not supported."
            )
        by_name = {attribute.name: attribute for attribute in attributes}
        key = operator_key(proto)
        plain = self.model.operator(key, {})
        expected = plain.schema.attribute_types if plain.schema else {}
        if wrong := [name for name, a in by_name.items() if a.type != expected.get(name, a.type)]:
            raise InvalidModelError(f"{describe(proto)}: the attribute {wrong[0]!r} has the wrong type.")
        as_attributes = [
            self.literal(by_name.pop(name)) if name in by_name else None for name in plain.as_attributes
        ]
        while as_attributes and as_attributes[-1] is None:
            as_attributes.pop()
        return self.model.operator(
            key, {name: self.attribute(a) for name, a in by_name.items()}
        ), as_attributes

    def attribute(self, attribute: AttributeProto) -> Any:
        if attribute.type in _PLAIN:
            return plain_value(attribute)
        tensor = self.tensor(attribute.t, attribute.name) if attribute.type == _A.TENSOR else None
        return attribute if tensor is None else tensor

    def literal(self, attribute: AttributeProto) -> Value:
        return self.model.constants.add(_literal_tensor(attribute))

    def read_constant(self, proto: NodeProto) -> Value | None:
        """None for a Constant node that has to stay one: a sparse or an unloaded one, or another domain's."""
        attributes, names = proto.attribute[:], proto.output[:]
        if default_domain(proto.domain) or len(attributes) != 1 or len(names) != 1:
            return None
        attribute = attributes[0]
        data = attribute.SerializeToString()
        if (value := self.literals.get(data)) is not None:
            self.model.stored_bytes += value.tensor.nbytes  # type: ignore[union-attr]
            return value
        if attribute.type == _A.TENSOR:
            tensor = self.tensor(attribute.t, names[0])
        else:
            tensor = _literal_tensor(attribute) if attribute.type in _PLAIN else None
        if tensor is None:
            return None
        value = self.constant(tensor, names[0])
        if len(data) < 256:
            self.literals[data] = value
        return value

    def inline(
        self, function: FunctionProto, call: NodeProto, inputs: list[Any], graph: Graph
    ) -> list[Value]:
        omitted = [None] * (len(function.input) - len(inputs))
        scope = {"": None, **dict(zip(function.input, inputs + omitted))}
        first = len(graph.nodes)
        self.call_depth += 1
        self.read_nodes(body_at_call(function, call), graph, scope, scope)
        self.call_depth -= 1
        if unset := [name for name in function.output if scope.get(name) is None]:
            raise self.missing(
                f"The output {unset[0]!r} of the function {function.name!r}", "is produced by no node"
            )
        for info in function.value_info:
            if (value := scope.get(info.name)) is not None and value.declared is None:
                value.declared = info
        outputs: list[Any] = [scope[name] for name in function.output]
        inner = {value for node in graph.nodes[first:] for value in node.outputs}
        for name, value in zip(call.output, outputs):
            if name and value in inner:
                value.name, value.declared = name, None
        return outputs


def _literal_tensor(attribute: AttributeProto) -> Tensor:
    if attribute.type in (_A.STRING, _A.STRINGS):
        is_list = attribute.type == _A.STRINGS
        texts = attribute.strings if is_list else [attribute.s]
        return ProtoTensor(
            TensorProto(data_type=TensorProto.STRING, dims=[len(texts)] * is_list, string_data=texts)
        )
    return ArrayTensor(np.array(plain_value(attribute), _LITERAL_TYPES[attribute.type]))
