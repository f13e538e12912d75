"""Puts nodes that `op` described into a graph, outside a sweep."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..engine.editor import Editor, graphs
from ..graph.nodes import Graph, Node, Value
from ..patterns.site import ACTIVE_SITE, DRAFT, Site
from ..tracker import Tracker


class Splicer:
    def __init__(self, tracker: Tracker, editor: Editor) -> None:
        self.model = tracker.model
        self.tracker = tracker
        self.editor = editor
        self._ahead: dict[Node, list[Node]] = defaultdict(list)

    def inside(self, node: Node) -> contextlib.AbstractContextManager[None]:
        """The context in which to describe nodes that will stand next to this one."""
        assert node.graph is not None
        return self.tracker.inside(node.graph, may_not_run=node.graph.outer is not None)

    def put_ahead(self, node: Node, value: Value | None) -> None:
        """Insert the described nodes that `value` needs."""
        if value is not None and value.node is not None and value.node.stamp == DRAFT:
            for operand in value.node.inputs:
                self.put_ahead(node, operand)
            assert node.graph is not None
            self.editor.insert(value.node, node.graph)
            self._ahead[node].append(value.node)

    def replace(self, node: Node, results: Sequence[Value]) -> None:
        """Give the node's users these values, which take over its results' names."""
        for old, new in zip(node.outputs, results):
            self.put_ahead(node, new)
            new.name, new.declared = old.name, old.declared
        self.editor.replace(list(zip(node.outputs, results)))

    def put_in_order(self, graph: Graph) -> None:
        def with_new(node: Node) -> Iterator[Node]:
            for new in self._ahead.get(node, ()):
                yield from with_new(new)
            yield node

        graph.nodes = [each for node in (*graph.nodes, graph.exit) for each in with_new(node)][:-1]


@contextlib.contextmanager
def splicing(tracker: Tracker, editor: Editor) -> Iterator[Splicer]:
    splicer, all_graphs = Splicer(tracker, editor), graphs(tracker.model.graph)
    token = ACTIVE_SITE.set(Site(tracker.model, tracker))
    try:
        yield splicer
    finally:
        ACTIVE_SITE.reset(token)
    for graph in all_graphs:
        splicer.put_in_order(graph)


def name_of(node: Node) -> str | None:
    return node.name if node.proto is None else node.proto.name
