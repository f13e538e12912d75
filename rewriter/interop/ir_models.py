"""Between bundles and onnx-ir's models. Importing this module imports onnx-ir, which is slow."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import onnx_ir as ir
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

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
Attributes = MutableMapping[str, ir.Attr]
Result = TypeVar("Result")


def bundle_of(model: ir.Model) -> Bundle:
    return _uninterrupted(partial(_serialize, model))


def _uninterrupted(edit: Callable[[], Result]) -> Result:
    """Ctrl-C reaches only the main thread, so another one makes the edit, and is waited for in any case."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # the pool does not wait for a thread whose start was interrupted
        return pool.submit(edit).result()


def _serialize(model: ir.Model) -> Bundle:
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
    _uninterrupted(partial(_take_over, model, new))


def _take_over(model: ir.Model, new: ir.Model) -> None:
    for name in _MODEL_FIELDS:
        setattr(model, name, getattr(new, name))
    for name in ("functions", "metadata_props", "opset_imports"):
        _refill(getattr(model, name), getattr(new, name))
    model.meta[_EXTERNAL_KEY] = new.meta[_EXTERNAL_KEY]

    graph = model.graph
    graph.name, graph.doc_string = new.graph.name, new.graph.doc_string
    _refill(graph.metadata_props, new.graph.metadata_props)
    _take_contents(graph)
    inputs, initializers, nodes, outputs = _take_contents(new.graph)
    graph.inputs.extend(inputs)
    graph.initializers.update(initializers)
    graph.extend(nodes)
    graph.outputs.extend(outputs)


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
    defaults = {function.graph: function.attributes for function in model.functions.values()}
    for graph in pending:
        yield from _attribute_slots(defaults.get(graph, {}), pending)
        for name, value in graph.initializers.items():
            if value.const_value is not None:
                yield value.const_value, name, partial(setattr, value, "const_value")
        for node in graph:
            yield from _attribute_slots(node.attributes, pending)


def _attribute_slots(attributes: Attributes, subgraphs: list[ir.Graph]) -> Iterator[Slot]:
    """The graphs among the attributes are added to `subgraphs`."""
    for attribute in list(attributes.values()):
        if attribute.is_ref() or attribute.value is None:
            continue
        if attribute.type == ir.AttributeType.TENSOR:
            yield attribute.value, None, partial(_put_in_attribute, attributes, attribute)
        elif attribute.type == ir.AttributeType.TENSORS:
            for index, tensor in enumerate(attribute.value):
                yield tensor, None, partial(_put_in_list_attribute, attributes, attribute.name, index)
        elif attribute.type == ir.AttributeType.GRAPH:
            subgraphs.append(attribute.value)
        elif attribute.type == ir.AttributeType.GRAPHS:
            subgraphs += attribute.value


def _put_in_attribute(attributes: Attributes, original: ir.Attr, value: Any) -> None:
    if value is not original.value:
        original = ir.Attr(original.name, original.type, value, doc_string=original.doc_string)
    attributes[original.name] = original


def _put_in_list_attribute(attributes: Attributes, name: str, index: int, tensor: ir.TensorProtocol) -> None:
    old = attributes[name]
    _put_in_attribute(attributes, old, (*old.value[:index], tensor, *old.value[index + 1 :]))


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
