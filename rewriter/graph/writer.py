"""Turns the working graph into a new model. Names are settled here, so no edit has to think of them."""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from typing import Any

import onnx
from onnx import GraphProto, NodeProto, TensorProto

from ..operators import split_key
from .bundle import Bundle
from .constants import WHOLE_KEY_BYTES
from .model import Model, default_domain
from .node_protos import attribute_proto, attribute_protos
from .nodes import Graph, Node, Value
from .protos import copy_fields
from .tensors import Tensor
from .types import TypeWriter


def write_model(model: Model) -> Bundle:
    """A new bundle that shares no proto with the one that was read."""
    source = model.bundle.proto
    result = onnx.ModelProto()
    copy_fields(source, result, skip=("graph", "functions", "opset_import"))
    result.functions.extend(model.functions)
    if model.functions:
        result.ir_version = max(result.ir_version, 8)
    bundle = dataclasses.replace(model.bundle, proto=result, held=dict(model.bundle.held))
    writer = _Writer(model, bundle)
    writer.write_main()
    local = {function.domain for function in source.functions} - writer.domains - {""}
    unused = set() if model.functions else local
    spelled = {default_domain(entry.domain): entry.domain for entry in source.opset_import}
    for domain, version in model.opsets.items():
        if domain in writer.domains or (domain not in unused and (domain in spelled or model.functions)):
            result.opset_import.add(domain=spelled.get(domain, domain), version=version)
    return bundle


def _with_private_copies(node: Node) -> list[Value | None]:
    """Equal constants are one value, which must not be what a node overwrites."""
    operands = list(node.inputs)
    for index in node.overwritten:
        if (tensor := operands[index].tensor) is not None:
            operands[index] = Value(node.proto and node.proto.input[index])
            operands[index].tensor = tensor
    return operands


def _rename_shards(source: NodeProto, proto: NodeProto) -> None:
    renamed = dict(zip(source.input, proto.input)) | dict(zip(source.output, proto.output))
    for configuration in proto.device_configurations:
        for spec in configuration.sharding_spec:
            spec.tensor_name = renamed.get(spec.tensor_name, spec.tensor_name)


class _Writer:
    def __init__(self, model: Model, bundle: Bundle) -> None:
        self.model = model
        self.bundle = bundle
        self.main = bundle.proto.graph
        self.types = TypeWriter(model.graph, names_inner_values=False)
        self.names: dict[Value | None, str] = {None: ""}
        self.taken: set[str] = set()
        self.counters: Counter[str] = Counter()
        self.domains: set[str] = set()
        self.constants: list[Value] = []  # all are stored in the main graph, in the order of their first use
        self.templates: dict[Any, NodeProto] = {}

    def write_main(self) -> None:
        graph = self.model.graph
        self.taken.update(info.name for info in graph.proto.output)
        for value in (*graph.inputs, *graph.opaque):
            self.names[value] = value.name or ""
            self.taken.add(self.names[value])
        self.write_graph(graph, self.main)
        for value in self.constants:
            self.store(value.tensor, self.names[value])  # type: ignore[arg-type]
            if (declared := value.declared) is not None and (declared.metadata_props or declared.doc_string):
                self.write_info(value, self.main)

    def store(self, tensor: Tensor, name: str) -> None:
        proto = self.main.initializer.add()
        if tensor.in_memory:
            tensor.write_into(proto)
        else:
            self.bundle.hold(tensor, proto)
        proto.name = name
        if self.bundle.proto.ir_version < 4:  # which wants every initializer among the inputs
            self.main.input.append(onnx.helper.make_tensor_value_info(name, tensor.dtype, tensor.shape))

    def unique(self, wanted: str | None, stem: str) -> str:
        """The wanted name if it is free, or else a numbered one that the model never had."""
        name = wanted = wanted if isinstance(wanted, str) else None
        while not name or name in self.taken or (name is not wanted and name in self.model.names):
            self.counters[wanted or stem] += 1
            name = f"{wanted or stem}_{self.counters[wanted or stem]}"
        self.taken.add(name)
        return name

    def name_of(self, value: Value | None) -> str:
        if (name := self.names.get(value)) is None:  # all other values are named where they are defined
            assert value is not None and value.tensor is not None, f"{value} is used before it is defined"
            name = self.names[value] = self.unique(value.name, "const")
            self.constants.append(value)
        return name

    def write_graph(self, graph: Graph, proto: GraphProto) -> None:
        skip = (
            "node",
            "initializer",
            "sparse_initializer",
            "input",
            "output",
            "value_info",
            "quantization_annotation",
        )
        copy_fields(graph.proto, proto, skip)
        proto.output.extend(graph.declared_outputs)
        is_faulty = graph.is_faulty  # types would make the fault plain to a runtime that loads the model
        self.write_sources(graph, proto)
        copies = self.claim_outputs(graph, proto)
        node_names: set[str] = set()
        outputs = set(graph.outputs)
        for node in graph.nodes:
            if node.graph is not None:
                self.write_node(node, proto.node.add(), node_names)
                for value in node.outputs:
                    if value.name != "" and value not in outputs and not (is_faulty and value.dtype):
                        self.write_info(value, proto)
        for index in copies:
            self.write_copy(graph, index, proto, node_names)
        if not is_faulty:
            self.types.describe_outputs(graph, proto.output)
        if graph.proto.quantization_annotation:
            self.write_annotations(graph, proto)

    def write_annotations(self, graph: Graph, proto: GraphProto) -> None:
        """An annotation follows its value to a new name, and goes when the value goes."""
        heirs = {x.name: name for x, name in self.names.items() if x}  # a replacement takes over the old name
        heirs |= {info.name: info.name for info in proto.output}
        for note in graph.proto.quantization_annotation:
            value = graph.names.get(note.tensor_name)
            if name := (value and self.names.get(value)) or heirs.get(note.tensor_name):
                proto.quantization_annotation.append(note)
                proto.quantization_annotation[-1].tensor_name = name

    def write_sources(self, graph: Graph, proto: GraphProto) -> None:
        for value in (*graph.inputs, *graph.opaque):
            if value not in self.names:
                self.names[value] = self.unique(value.name, "input")
        for value in graph.inputs:
            proto.input.append(value.declared)
            if graph.outer is not None:
                proto.input[-1].name = self.names[value]
                self.types.describe(proto.input[-1], value.facts)
        for value, stored in graph.opaque.items():
            if isinstance(stored, TensorProto):
                proto.initializer.append(stored)
                proto.initializer[-1].name = self.names[value]
                if self.bundle.proto.ir_version < 4:
                    proto.input.append(
                        onnx.helper.make_tensor_value_info(stored.name, stored.data_type, stored.dims)
                    )
            else:
                proto.sparse_initializer.append(stored)
                proto.sparse_initializer[-1].values.name = self.names[value]

    def claim_outputs(self, graph: Graph, proto: GraphProto) -> list[int]:
        """Give outputs' names to the values that can take them, and list the outputs that need a copy."""
        is_main = graph.outer is None
        if not is_main:
            for info in proto.output:
                info.name = self.unique(info.name, "output")
        names = [info.name for info in proto.output]
        for name, value in zip(
            names, graph.outputs
        ):  # a result that outputs share keeps the name that it has
            if name == value.name and value.node is not None and value.node.graph is graph:
                self.names[value] = name
        copies: dict[str, int] = {}
        for index, (name, value) in enumerate(zip(names, graph.outputs)):
            is_stored = is_main and value.node is None and value.tensor is not None
            is_own = value.node is not None and value.node.graph is graph
            if value not in self.names and (is_stored or is_own):
                self.names[value] = name
                if is_stored:
                    self.constants.append(value)
            elif self.names.get(value) != name:
                copies[name] = index
        return list(copies.values())

    def write_copy(self, graph: Graph, index: int, proto: GraphProto, node_names: set[str]) -> None:
        value, name = graph.outputs[index], proto.output[index].name
        tensor, is_main = value.tensor, graph.outer is None
        if tensor is None or tensor.nbytes > WHOLE_KEY_BYTES or (not is_main and self.model.opset < 9):
            original = graph.names.get(graph.declared_outputs[index].name)
            source = original.node.proto if original and original.node and original.op == "Identity" else None
            copy = Node(self.model.operator("Identity", {}), [value], source)
            copy.outputs = [Value(name, copy)]
            self.names[copy.out] = name
            self.write_node(copy, proto.node.add(), node_names)
            self.model.output_copies += 1
        elif is_main:
            self.store(tensor, name)
        else:
            attribute = attribute_proto("value", tensor, None)
            attribute.t.ClearField("name")
            proto.node.add(op_type="Constant", output=[name], attribute=[attribute])

    def write_node(self, node: Node, proto: NodeProto, node_names: set[str]) -> None:
        operator, source = node.operator, node.proto
        if source is None:
            proto.CopyFrom(self.template(node))
        elif node.subgraphs:
            copy_fields(source, proto, skip=("attribute",))
        else:
            proto.CopyFrom(source)
        name = node.name if source is None else source.name
        if name and isinstance(name, str):  # protobuf gives bytes for text that is not UTF-8, and takes none
            if name in node_names:  # inlining brought it in twice
                self.counters[name] += 1
                name = next(
                    n for i in itertools.count(self.counters[name]) if (n := f"{name}_{i}") not in node_names
                )
            proto.name = name
            node_names.add(name)
        self.domains.add(split_key(node.op)[0])
        operands = node.inputs[:1] if operator.as_attributes else node.inputs
        if len(node.outputs) > 1 and node.overwritten:
            operands = _with_private_copies(node)
        proto.input[:] = [self.name_of(value) for value in operands]
        names = self.names
        for value in node.outputs:
            if value not in names:
                names[value] = "" if value.name == "" else self.unique(value.name, proto.op_type.lower())
        proto.output[:] = [names[value] for value in node.outputs]
        if source is not None and source.device_configurations:
            _rename_shards(source, proto)
        if source is not None and node.subgraphs:
            for attribute in source.attribute:
                copy_fields(attribute, copy := proto.attribute.add(), skip=("g",))
                if attribute.name in node.subgraphs:
                    self.write_graph(node.subgraphs[attribute.name], copy.g)

    def template(self, node: Node) -> NodeProto:
        as_attributes = node.inputs[1:] if node.operator.as_attributes else []
        key = (node.operator, *as_attributes)
        if (template := self.templates.get(key)) is None:
            domain, name = split_key(node.op)
            attributes = attribute_protos(node.operator, as_attributes)
            template = self.templates[key] = NodeProto(
                op_type=name, domain=domain or None, attribute=attributes
            )
        return template

    def write_info(self, value: Value, proto: GraphProto) -> None:
        if value.declared is not None:
            proto.value_info.append(value.declared)
            info = proto.value_info[-1]
            info.name = self.names[value]
            self.types.describe(info, value.facts)
        elif (derived := self.types.type_of(value.facts)) is not None:
            proto.value_info.add(name=self.names[value]).type.CopyFrom(derived)
