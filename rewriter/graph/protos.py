"""Walks over a ModelProto, and copies of one with and without its weights."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import Any

from google.protobuf.message import Message
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)

from .bundle import Bundle
from .tensors import BITS, ProtoTensor, Tensor, byte_count

INLINE_BYTES = 1024  # shapes, axes and scalars are below this, and shape inference must see them
Body = GraphProto | FunctionProto

_OPERATORS_WITH_WEIGHTS = {"Constant", "If", "Loop", "Scan", "SequenceMap"}


def copy_fields(source: Message, target: Message, skip: Container[str]) -> None:
    for field, content in source.ListFields():
        if field.name in skip:
            continue
        if not isinstance(content, str | bytes | int | float):  # a message or a list
            getattr(target, field.name).MergeFrom(content)
        else:
            setattr(target, field.name, content)


def is_weight(dtype: int, size: int) -> bool:
    """Whether a tensor is large enough to be held aside, and of a type that can be."""
    return dtype in BITS and dtype != TensorProto.STRING and byte_count(dtype, size) > INLINE_BYTES


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.type == AttributeProto.GRAPH and not attribute.ref_attr_name:
            yield attribute.g
        elif attribute.type == AttributeProto.GRAPHS:
            yield from attribute.graphs


def nested(*roots: Body) -> Iterator[Body]:
    """The roots and all graphs inside them."""
    pending = list(roots)
    for body in pending:
        yield body
        pending += [graph for node in body.node if node.attribute for graph in subgraphs(node)]


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, those of subgraphs included."""
    for node in nodes:
        yield node
        if node.attribute:
            for graph in nested(*subgraphs(node)):
                yield from graph.node


def names_read(node: NodeProto) -> set[str]:
    """Its operands, and what its subgraphs capture."""
    read = set(node.input)
    for graph in subgraphs(node):
        inner = {info.name for info in graph.output}.union(*map(names_read, graph.node))
        inner -= {name for each in graph.node for name in each.output}
        read |= inner - {value.name for value in (*graph.input, *graph.initializer)}
    return read


def training_graphs(model: ModelProto) -> list[GraphProto]:
    return [
        getattr(info, name)
        for info in model.training_info
        for name in ("initialization", "algorithm")
        if info.HasField(name)
    ]


def tensors(model: ModelProto) -> Iterator[tuple[TensorProto, bool]]:
    """Every tensor of the model, and whether it may be held aside. Sparse and training data may not."""
    for root in (model.graph, *model.functions):
        yield from _tensors_below(root, True)
    for graph in training_graphs(model):
        yield from _tensors_below(graph, False)


def _tensors_below(body: Body, holdable: bool) -> Iterator[tuple[TensorProto, bool]]:
    attributes = [attribute for node in body.node for attribute in node.attribute]
    sparse: list[SparseTensorProto] = []
    if isinstance(body, GraphProto):
        yield from ((tensor, holdable) for tensor in body.initializer)
        sparse += body.sparse_initializer
    else:
        attributes += body.attribute_proto
    for attribute in attributes:
        for field, value in attribute.ListFields():  # not by `type`, which old or damaged files get wrong
            if field.message_type is None:
                continue
            for part in [value] if isinstance(value, Message) else value:
                if isinstance(part, TensorProto):
                    yield part, holdable
                elif isinstance(part, GraphProto):
                    yield from _tensors_below(part, holdable)
                elif isinstance(part, SparseTensorProto):
                    sparse.append(part)
    for tensor in sparse:
        yield from ((getattr(tensor, part), False) for part in ("values", "indices") if tensor.HasField(part))


def placeholders(bundle: Bundle) -> Iterator[tuple[TensorProto, Tensor | None]]:
    """The tensors whose data is not in the proto, each with what it stands for."""
    for proto, _ in tensors(bundle.proto):
        if proto.data_location == TensorProto.EXTERNAL:
            yield proto, bundle.tensor(proto)


def clear_location(placeholder: TensorProto) -> None:
    placeholder.ClearField("data_location")
    placeholder.ClearField("external_data")


def fill(placeholder: TensorProto, tensor: Tensor) -> None:
    """Put the data into the placeholder, which keeps its name, description and metadata."""
    labels = TensorProto()
    copy_labels(placeholder, labels)
    for name in ("dims", "data_location", "external_data"):
        placeholder.ClearField(name)
    tensor.write_into(placeholder)
    copy_labels(labels, placeholder)


def copy_labels(source: TensorProto, target: TensorProto) -> None:
    for name in ("name", "doc_string"):
        target.ClearField(name)
        if source.HasField(name):
            setattr(target, name, getattr(source, name))
    del target.metadata_props[:]
    target.metadata_props.extend(source.metadata_props)


def with_weights(bundle: Bundle) -> ModelProto:
    """A model that has all held tensors inside. It is the bundle's own proto if nothing is held."""
    if not bundle.held:
        return bundle.proto
    model = ModelProto()
    model.CopyFrom(bundle.proto)
    for placeholder, tensor in placeholders(replace(bundle, proto=model)):
        if tensor is not None:
            fill(placeholder, tensor)
    return model


def without_weights(bundle: Bundle) -> Bundle:
    """A copy that is free to be edited. Its weights are all held, and none of them is copied."""
    copy = replace(bundle, proto=ModelProto(), held=dict(bundle.held))
    copy_fields(bundle.proto, copy.proto, skip=("graph", "functions"))
    _copy_body(bundle.proto.graph, copy.proto.graph, copy)
    for function in bundle.proto.functions:
        _copy_body(function, copy.proto.functions.add(), copy)
    return copy


def _copy_body(source: Any, target: Any, bundle: Bundle) -> None:
    copy_fields(source, target, skip=("node", "initializer"))
    for tensor in getattr(source, "initializer", ()):
        _copy_tensor(tensor, target.initializer.add(), bundle)
    for node in source.node:
        copy = target.node.add()
        if node.op_type not in _OPERATORS_WITH_WEIGHTS or not any(map(_may_have_weights, node.attribute)):
            copy.CopyFrom(node)
            continue
        copy_fields(node, copy, skip=("attribute",))
        for attribute in node.attribute:
            attribute_copy = copy.attribute.add()
            copy_fields(attribute, attribute_copy, skip=("t", "g"))
            if attribute.HasField("t"):
                _copy_tensor(attribute.t, attribute_copy.t, bundle)
            if attribute.HasField("g"):
                _copy_body(attribute.g, attribute_copy.g, bundle)


def _may_have_weights(attribute: AttributeProto) -> bool:
    return attribute.HasField("g") or _is_inline_weight(attribute.t)


def _is_inline_weight(tensor: TensorProto) -> bool:
    return is_weight(tensor.data_type, math.prod(tensor.dims)) and not tensor.data_location


def _copy_tensor(source: TensorProto, target: TensorProto, bundle: Bundle) -> None:
    if _is_inline_weight(source):
        copy_labels(source, target)
        bundle.hold(ProtoTensor(source), target)
    else:
        target.CopyFrom(source)
