"""Topological sorting of node protos, for the models that need it."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from onnx import NodeProto

from ..errors import InvalidModelError
from .protos import names_read


def sorted_nodes(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """The nodes with each after its producers, and otherwise in the order given."""
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    awaited = [{producers[name] for name in names_read(node) if name in producers} for node in nodes]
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
