"""Between bundles and onnx-ir's models. Importing this module imports onnx-ir, which is slow."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import onnx_ir as ir
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from ..files.disk import FileTensor
from ..files.writing import write
from ..graph.bundle import Bundle
from ..graph.protos import is_weight, nested
from .ir_tensors import BorrowedFileTensor, BorrowedTensor, Borrower, LentTensor

_EXTERNAL_KEY = "rewriter.external_data"  # in Model.meta, which is never saved
_MODEL_FIELDS = (
    "ir_version",
    "producer_name",
    "producer_version",
    "domain",
    "model_version",
    "doc_string",
    "device_configurations",
)

# A tensor of a model, the name of its initializer if it has one, and the call that puts another in its place.
Slot = tuple[ir.TensorProtocol, str | None, Callable[[ir.TensorProtocol], None]]


def bundle_of(model: ir.Model) -> Bundle:
    bundle = Bundle(ModelProto(), external=model.meta.get(_EXTERNAL_KEY, False))
    borrower = Borrower()
    # The serializer reads and renames the tensors that it meets, so it meets stand-ins.
    with ExitStack() as restore:
        for tensor, _, put in _slots(model):
            bundle.external |= isinstance(tensor, ir.ExternalTensor)
            restore.callback(put, tensor)
            put(_stand_in(tensor, bundle, borrower))
        ir.serde.serialize_model_into(bundle.proto, model)
    return bundle


def model_of(bundle: Bundle) -> ir.Model | None:
    """The bundle as a new model whose weights stay lazy, or None if onnx-ir would lose a part of it."""
    if _has_parts_that_ir_drops(bundle.proto):
        return None
    try:
        return _deserialize(bundle, {})
    except ir.serde.SerdeError:  # maps, sparse attributes, strings that are not UTF-8
        return None


def update(model: ir.Model, bundle: Bundle) -> None:
    """Make `model` what `bundle` describes, keeping its main graph's and unchanged tensors' objects."""
    new = _deserialize(bundle, _reusable_tensors(model))
    for name in _MODEL_FIELDS:
        setattr(model, name, getattr(new, name))
    for name in ("functions", "metadata_props", "opset_imports"):
        _refill(getattr(model, name), getattr(new, name))
    model.meta[_EXTERNAL_KEY] = bundle.external

    graph = model.graph
    graph.name, graph.doc_string = new.graph.name, new.graph.doc_string
    _refill(graph.metadata_props, new.graph.metadata_props)
    _take_contents(graph)
    inputs, initializers, nodes, outputs = _take_contents(new.graph)
    graph.inputs.extend(inputs)
    graph.initializers.update(initializers)
    graph.extend(nodes)
    graph.outputs.extend(outputs)


def save(model: ir.Model, path: str | os.PathLike[str], external_data: bool | None) -> None:
    borrower = Borrower()
    external = [
        (tensor, borrower.borrow(tensor), put)
        for tensor, _, put in _slots(model)
        if isinstance(tensor, ir.ExternalTensor)
    ]
    try:
        write(bundle_of(model), path, external_data)
    finally:
        # An ExternalTensor whose file was replaced would read the new file at its old offset.
        for tensor, span, put in external:
            if isinstance(span, FileTensor) and span.file.is_kept_open:
                put(LentTensor(span, tensor))
                tensor.invalidate()
                model.meta[_EXTERNAL_KEY] = True


def _stand_in(tensor: ir.TensorProtocol, bundle: Bundle, borrower: Borrower) -> ir.TensorProtocol:
    proto = TensorProto(name=tensor.name or None, doc_string=tensor.doc_string or None)
    if is_weight(tensor.dtype, tensor.size):
        bundle.hold(borrower.borrow(tensor), proto)
    elif isinstance(tensor, ir.serde.TensorProtoTensor):
        proto.CopyFrom(tensor.raw)
    elif isinstance(tensor, ir.StringTensor):
        proto = ir.serde.serialize_tensor(tensor)
    else:
        borrower.borrow(tensor).write_into(proto)
    return _wrap(proto, tensor.metadata_props)


def _wrap(proto: TensorProto, metadata: Any) -> ir.TensorProtocol:
    """onnx-ir writes both a proto's metadata and its wrapper's, so only the wrapper may have it."""
    del proto.metadata_props[:]
    tensor = ir.serde.TensorProtoTensor(proto)
    tensor.metadata_props.update(metadata)
    return tensor


def _deserialize(bundle: Bundle, reusable: dict[object, ir.TensorProtocol]) -> ir.Model:
    model = ir.serde.deserialize_model(bundle.proto)
    model.meta[_EXTERNAL_KEY] = bundle.external
    for tensor, name, put in _slots(model):
        if isinstance(tensor, ir.ExternalTensor):
            held = bundle.held.get(os.fspath(tensor.location))
            if held in reusable:
                put(reusable[held])
            elif isinstance(held, BorrowedTensor | BorrowedFileTensor):
                put(held.original)
            elif held is not None:
                put(LentTensor(held, tensor))
        elif name in reusable and _is_same_small_tensor(reusable[name], tensor):
            put(reusable[name])
        elif isinstance(tensor, ir.serde.TensorProtoTensor) and tensor.metadata_props:
            proto = TensorProto()
            proto.CopyFrom(tensor.raw)
            put(_wrap(proto, tensor.metadata_props))
    return model


def _reusable_tensors(model: ir.Model) -> dict[object, ir.TensorProtocol]:
    """The model's tensors by what they come back as: one of ours, or a copy under an initializer's name."""
    reusable: dict[object, ir.TensorProtocol] = {}
    for tensor, name, _ in _slots(model):
        if isinstance(tensor, LentTensor):
            reusable[tensor.tensor] = tensor
        if name and not is_weight(tensor.dtype, tensor.size):
            reusable[name] = tensor
    return reusable


def _is_same_small_tensor(old: ir.TensorProtocol, new: ir.TensorProtocol) -> bool:
    if (old.dtype, old.shape) != (new.dtype, new.shape):
        return False
    if old.dtype == ir.DataType.STRING:
        return bool(old.numpy().tolist() == new.numpy().tolist())
    return Borrower().borrow(old).raw() == new.tobytes()


def _slots(model: ir.Model) -> Iterator[Slot]:
    pending: list[ir.Graph] = [model.graph, *(function.graph for function in model.functions.values())]
    for graph in pending:
        for name, value in graph.initializers.items():
            if value.const_value is not None:
                yield value.const_value, name, partial(setattr, value, "const_value")
        for node in graph:
            for attribute in list(node.attributes.values()):
                if attribute.is_ref():
                    continue
                if attribute.type == ir.AttributeType.TENSOR:
                    yield attribute.value, None, partial(_put_in_attribute, node, attribute)
                elif attribute.type == ir.AttributeType.TENSORS:
                    for index, tensor in enumerate(attribute.value):
                        yield tensor, None, partial(_put_in_list_attribute, node, attribute.name, index)
                elif attribute.type == ir.AttributeType.GRAPH:
                    pending.append(attribute.value)
                elif attribute.type == ir.AttributeType.GRAPHS:
                    pending += attribute.value


def _put_in_attribute(node: ir.Node, original: ir.Attr, value: Any) -> None:
    if value is not original.value:
        original = ir.Attr(original.name, original.type, value, doc_string=original.doc_string)
    node.attributes[original.name] = original


def _put_in_list_attribute(node: ir.Node, name: str, index: int, tensor: ir.TensorProtocol) -> None:
    attribute = node.attributes[name]
    _put_in_attribute(node, attribute, (*attribute.value[:index], tensor, *attribute.value[index + 1 :]))


def _take_contents(
    graph: ir.Graph,
) -> tuple[list[ir.Value], dict[str, ir.Value], list[ir.Node], list[ir.Value]]:
    """Empty the graph, since a value or a node can belong to only one."""
    contents = list(graph.inputs), dict(graph.initializers), list(graph), list(graph.outputs)
    graph.outputs.clear()
    graph.remove(contents[2])
    graph.initializers.clear()
    graph.inputs.clear()
    return contents


def _refill(target: dict[Any, Any], source: dict[Any, Any]) -> None:
    target.clear()
    target.update(source)


def _has_parts_that_ir_drops(model: ModelProto) -> bool:
    return bool(model.training_info) or any(
        (isinstance(body, GraphProto) and body.sparse_initializer)
        or any(map(_counts_empty_outputs, body.node))
        for body in nested(model.graph, *model.functions)
    )


def _counts_empty_outputs(node: NodeProto) -> bool:
    """Whether the node ends in unnamed outputs whose number may matter."""
    return node.output[-1:] == [""] and (
        node.domain not in ("", "ai.onnx")
        or node.op_type in ("Split", "BatchNormalization", "If", "Loop", "Scan")
    )
