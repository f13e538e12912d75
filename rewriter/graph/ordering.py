"""Topological sorting of node protos, for the models that need it."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence

from onnx import GraphProto, NodeProto

from ..errors import InvalidModelError


def sorted_nodes(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """The nodes with each after its producers, and otherwise in the order given."""
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    awaited = [{producers[name] for name in _names_read(node) if name in producers} for node in nodes]
    waiters: list[list[int]] = [[] for _ in nodes]
    for index, sources in enumerate(awaited):
        for source in sources:
            waiters[source].append(index)
    ready = [index for index, sources in enumerate(awaited) if not sources]
    order = []
    while ready:
        order.append(index := heapq.heappop(ready))
        for waiter in waiters[index]:
            awaited[waiter].remove(index)
            if not awaited[waiter]:
                heapq.heappush(ready, waiter)
    if len(order) < len(nodes):
        index, seen = next(index for index, sources in enumerate(awaited) if sources), set()
        while index not in seen:
            seen.add(index)
            index = min(awaited[index])
        raise InvalidModelError(f"{describe(nodes[index])} is part of a cycle. Export the model again.")
    return [nodes[index] for index in order]


def describe(node: NodeProto) -> str:
    """The node as error messages name it."""
    return f"{repr(node.op_type)[1:-1]} node {node.name or next(iter(node.output), '')!r}"


def _names_read(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield from _names_captured(graph)


def _names_captured(graph: GraphProto) -> set[str]:
    read = {name for node in graph.node for name in _names_read(node)} | {
        value.name for value in graph.output
    }
    defined = {name for node in graph.node for name in node.output}
    return read - defined - {value.name for value in (*graph.input, *graph.initializer)}
