"""Runs onnx's converter on one sample of each kind of node.

On a whole model the converter is slow, trusts stale shapes, and drops functions and sparse tensors.
A model has few distinct nodes, so they go through it side by side and the results are copied back.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TypeProto, helper

from .corrections import CannotConvertError
from .facts import BodyFacts

_CONVERTER_ERRORS = (
    RuntimeError,
    onnx.version_converter.ConvertError,
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
)


@dataclass
class Sample:
    """A node on its own, as `graph`. `converted` is what stands for it at the new opset."""

    original: NodeProto
    graph: GraphProto
    converted: list[NodeProto] = field(default_factory=list)
    is_unchanged: bool = False

    def nodes_for(self, node: NodeProto, facts: BodyFacts) -> list[NodeProto]:
        """The converted nodes, wired to the operands and results of `node`."""
        sample = self.graph.node[0]
        names = {"": "", **dict(zip(sample.input, node.input)), **dict(zip(sample.output, node.output))}
        nodes = []
        for converted in self.converted:
            names.update({name: facts.new_name(node) for name in converted.output if name not in names})
            inputs, outputs = [names[n] for n in converted.input], [names[n] for n in converted.output]
            nodes.append(
                NodeProto(
                    op_type=converted.op_type, input=inputs, output=outputs, attribute=converted.attribute
                )
            )
        return nodes


class Samples:
    """The distinct nodes that go from one opset to another."""

    def __init__(self, old: int, new: int) -> None:
        self._old = old
        self._new = new
        self._samples: dict[object, Sample] = {}

    def add(self, node: NodeProto, facts: BodyFacts | None) -> Sample:
        """The sample that stands for `node`. With `facts` it has its operands' types and small constants."""
        key: tuple[object, ...] = (
            node.op_type,
            *map(bool, node.input),
            None,
            *map(bool, node.output),
            *(attribute.SerializeToString() for attribute in node.attribute),
        )
        if facts:
            key += (_isolate(node, facts, "").SerializeToString(),)
        if key not in self._samples:
            self._samples[key] = Sample(node, _isolate(node, facts, f"{len(self._samples)}:"))
        return self._samples[key]

    def convert(self) -> None:
        samples = list(self._samples.values())
        try:
            self._convert(samples)
        except _CONVERTER_ERRORS:
            for sample in samples:  # the converter does not say which node it stopped at
                try:
                    self._convert([sample])
                except _CONVERTER_ERRORS as error:
                    reason = re.sub(r"^.*Assertion `.*?` failed:", "", " ".join(str(error).split()))
                    raise CannotConvertError(sample.original, reason.replace("$", "").strip(" .")) from error

    def _convert(self, samples: list[Sample]) -> None:
        if not samples:
            return
        model = ModelProto(ir_version=onnx.IR_VERSION, opset_import=[helper.make_opsetid("", self._old)])
        for sample in samples:
            model.graph.MergeFrom(sample.graph)
        graph = onnx.version_converter.convert_version(model, self._new).graph
        given = {tensor.name for tensor in model.graph.initializer}
        nodes = [
            helper.make_node("Constant", [], [t.name], value=t)
            for t in graph.initializer
            if t.name not in given
        ]
        producers = {name: node for node in (*nodes, *graph.node) for name in node.output if name}
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": self._new}
        for sample in samples:
            node = sample.graph.node[0]
            sample.converted = _ancestors(next(filter(None, node.output)), producers)
            for converted in sample.converted:
                onnx.checker.check_node(converted, context)
            sample.is_unchanged = list(map(_spelling, sample.converted)) == [_spelling(node)]


def _isolate(node: NodeProto, facts: BodyFacts | None, prefix: str) -> GraphProto:
    graph = GraphProto(name="samples")
    sample = graph.node.add(op_type=node.op_type, attribute=node.attribute)
    for index, name in enumerate(node.input):
        sample.input.append(alias := f"{prefix}in{index}" if name else "")
        if name and facts and (constant := facts.small_constant(name)):
            graph.initializer.append(constant)
            graph.initializer[-1].name = alias
        elif name:
            graph.input.add(name=alias, type=_without_dim_names(facts.type_of(name)) if facts else None)
    while sample.input and not sample.input[-1]:  # the converter counts omitted operands as given
        sample.input.pop()
    for index, name in enumerate(node.output):
        sample.output.append(f"{prefix}out{index}" if name else "")
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in sample.output if name)
    return graph


def _without_dim_names(value_type: TypeProto) -> TypeProto:
    copy = TypeProto()
    copy.CopyFrom(value_type)
    for dim in copy.tensor_type.shape.dim:
        if dim.dim_value <= 0:
            dim.Clear()
    return copy


def _ancestors(name: str, producers: dict[str, NodeProto]) -> list[NodeProto]:
    """The nodes that compute `name`, in an order in which they can run."""
    if name not in producers:
        return []
    node = producers[name]
    nodes = [*(ancestor for operand in node.input for ancestor in _ancestors(operand, producers)), node]
    return list({id(node): node for node in nodes}.values())


def _spelling(node: NodeProto) -> object:
    return node.op_type, node.input[:], {a.name: helper.get_attribute_value(a) for a in node.attribute}
