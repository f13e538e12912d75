"""A model as a flat list of items that can be compared with another model's."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field

from onnx import AttributeProto, TensorProto

from ..graph.model import Model
from ..graph.nodes import Graph, Node, Value
from ..graph.tensors import Tensor

OUTPUT = "output"


@dataclass(eq=False)
class Item:
    """A node, or an output of the model."""

    op: str
    name: str
    attributes: Hashable = ()
    sources: tuple[
        Hashable, ...
    ] = ()  # for each operand: which constant or input, or which result of its item
    result: str | None = None  # the name of the first, which a replacement tends to take over
    operands: list[Item | None] = field(default_factory=list)
    users: list[tuple[Item, int]] = field(default_factory=list)

    @functools.cached_property
    def label(self) -> Hashable:
        """All that can be told of the item without looking at others."""
        return self.op, self.attributes, self.sources


def items_of(model: Model) -> list[Item]:
    """Each comes after its operands. A subgraph's outputs count as operands of its node."""
    items: list[Item] = []
    producers: dict[Value, Item] = {}
    sources: dict[Value | None, Hashable] = {None: None}

    def source(value: Value) -> Hashable:
        if value not in sources:
            sources[value] = _digest(value.tensor)
        return sources[value]

    def add(item: Item, operands: list[Value]) -> Item:
        item.sources, item.operands = tuple(map(source, operands)), list(map(producers.get, operands))
        for index, operand in enumerate(item.operands):
            if operand is not None:
                operand.users.append((item, index))
        items.append(item)
        return item

    def add_graph(graph: Graph, depth: int) -> None:
        for index, value in enumerate(graph.inputs):
            sources[value] = ("input", depth, index if depth else value.name)
        for value, stored in graph.opaque.items():
            data = model.bundle.tensor(stored) if isinstance(stored, TensorProto) else None
            sources[value] = (value.name, _digest(data) if data else stored.SerializeToString())
        for node in graph.nodes:
            inner = [graph for _, graph in sorted(node.subgraphs.items())]
            for subgraph in inner:
                add_graph(subgraph, depth + 1)
            item = Item(node.op.removeprefix("::"), node.label, _attributes(node))
            item.result = next((value.name for value in node.outputs), None)
            add(item, [*node.inputs, *(value for subgraph in inner for value in subgraph.outputs)])
            for index, value in enumerate(node.outputs):
                producers[value], sources[value] = item, index

    add_graph(model.graph, 0)
    for info, value in zip(model.graph.declared_outputs, model.graph.outputs):
        add(Item(OUTPUT, info.name, info.name), [value])
    return items


def _attributes(node: Node) -> Hashable:
    def plain(content: object) -> Hashable:
        if isinstance(content, AttributeProto):
            return content.SerializeToString()
        return _digest(content) if isinstance(content, Tensor) else repr(content)

    return len(node.outputs), *((name, plain(content)) for name, content in node.operator.given.items())


def _digest(tensor: Tensor | None) -> Hashable:
    assert tensor is not None
    data = repr(tensor.array().tolist()).encode() if tensor.dtype == TensorProto.STRING else tensor.raw()
    return "constant", tensor.dtype, tensor.shape, hashlib.sha256(data).digest()
