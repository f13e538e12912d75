"""The only code that changes a graph. It keeps use lists true, so dead nodes go at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from ..graph.model import Model
from ..graph.nodes import Graph, Node, Value

MAX_SIMULATED_NODES = 256


class Editor:
    def __init__(self, model: Model, reach: int) -> None:
        self.reach = reach  # how far downstream of a change a pattern may newly match
        self.changes = 0
        self.pinned_views: set[Node] = set()
        self._all_nodes = model.nodes
        self._overwriting = [node for node in model.nodes if len(node.outputs) > 1 and node.overwritten]
        stored = {
            v
            for graph in graphs(model.graph)
            for n in (*graph.nodes, graph.exit)
            if n.graph
            for v in n.inputs
        }
        self.stored_bytes = sum(stored_size(value) for value in stored if value is not None)

    def insert(self, node: Node, graph: Graph) -> None:
        """Make a new node a user of its operands. The caller places it in the order."""
        node.graph, node.stamp, node.heat = graph, 0, self.reach
        self._all_nodes.append(node)
        self._use_operands(node)

    def _use_operands(self, node: Node) -> None:
        for index, value in enumerate(node.inputs):
            if value is not None:
                if not value.uses:
                    self.stored_bytes += stored_size(value)
                if value.node is not None:
                    value.node.heat = value.node.heat or 1
                value.uses[node, index] = None

    def set_operand(self, node: Node, index: int, value: Value) -> None:
        """Give one user another value in place of an operand. The caller removes what is dead."""
        old, node.inputs[index], node.derived_at = node.inputs[index], value, 0
        del old.uses[node, index]
        if not old.uses:
            self.stored_bytes -= stored_size(old)
        if not value.uses:
            self.stored_bytes += stored_size(value)
        value.uses[node, index] = None

    def replace(self, pairs: Collection[tuple[Value, Value]]) -> None:
        """Give each old value's users the new one, and remove what is dead then."""
        self.redirect(pairs)
        self.remove_dead(
            [value.node for pair in pairs for value in pair if value.node is not None and not value.uses]
        )

    def redirect(self, pairs: Iterable[tuple[Value, Value]]) -> None:
        """Give each old value's users the new one. The caller removes what is dead."""
        self.changes += 1
        reach = self.reach
        for old, new in pairs:
            if old.uses and not new.uses:
                self.stored_bytes += stored_size(new)
            is_news = old.facts != new.facts
            for node, index in old.uses:
                node.inputs[index] = new
                node.heat = reach
                if is_news:
                    node.derived_at = 0
                if not node.outputs and new.declared is None and new.node and new.node.graph is node.graph:
                    new.declared = old.declared  # it will be written with the output's type
            if new.node is not None:
                new.node.heat = new.node.heat or 1  # some rules look at a node's users
            new.uses.update(old.uses)
            old.uses = {}

    def remove_dead(self, candidates: list[Node]) -> None:
        """Remove those of the nodes whose results nobody reads, and whatever only they needed."""
        while candidates:
            node = candidates.pop()
            if node.graph is None or not node.outputs:
                continue
            for value in node.outputs:
                if value.uses:
                    node.heat = node.heat or 1  # it may have optional results to shed
                    break
            else:
                self._detach(node, candidates)

    def _detach(self, node: Node, candidates: list[Node]) -> None:
        node.graph = None
        for subgraph in node.subgraphs.values():
            for inner in (subgraph.exit, *subgraph.nodes):
                if inner.graph is subgraph:
                    self._detach(inner, candidates)
        self._release_operands(node, candidates)

    def _release_operands(self, node: Node, candidates: list[Node]) -> None:
        for index, value in enumerate(node.inputs):
            if value is None:
                continue
            uses = value.uses
            del uses[node, index]
            if not uses:
                if value.node is None:
                    self.stored_bytes -= stored_size(value)
                else:
                    candidates.append(value.node)
            elif len(uses) <= 2 and value.facts.constant is None:  # rules that want it unshared may now apply
                for user, _ in uses:
                    user.heat = self.reach

    def keep_results(self, node: Node, kept: list[int]) -> None:
        """Drop the other results of an If or a Loop, with what is carried and computed for them."""
        self.changes += 1
        candidates: list[Node] = []
        node.outputs = [node.outputs[index] for index in kept]
        if node.op == "Loop":
            body, inputs = node.subgraphs["body"], node.inputs
            operands = [0, 1, *(2 + index for index in kept if 2 + index < len(inputs))]
            kept = [0, *(1 + index for index in kept)]
            body.inputs = [body.inputs[index] for index in operands]
            self._release_operands(node, candidates)
            node.inputs, node.derived_at = [inputs[index] for index in operands], 0
            self._use_operands(node)
        for branch in node.subgraphs.values():
            old_exit = branch.exit
            branch.exit = Node(old_exit.operator, [old_exit.inputs[index] for index in kept])
            branch.declared_outputs = [branch.declared_outputs[index] for index in kept]
            self.insert(branch.exit, branch)
            self._detach(old_exit, candidates)
        self.remove_dead(candidates)

    def would_share_memory(self, old: Value, new: Value) -> bool:
        """Whether a node overwrites one of the two. A constant is no matter: the writer gives that node a copy."""
        return not new.is_constant and any(
            node.graph and node.inputs[index] in (old, new)
            for node in self._overwriting
            for index in node.overwritten
        )

    def growth(self, pairs: Iterable[tuple[Value, Value]], drafts: Iterable[Node]) -> int:
        """At most how many more bytes would be stored after a replacement."""
        return self.outcome(pairs, drafts)[0]

    def outcome(self, pairs: Iterable[tuple[Value, Value]], drafts: Iterable[Node]) -> tuple[int, set[Node]]:
        """That growth, and the nodes that would go, as far as the nearest few hundred."""
        olds, news = zip(*pairs)
        needed = {*news, *(value for node in drafts for value in node.inputs if value is not None)}
        growth = sum(stored_size(value) for value in needed if not value.uses)
        lost: Counter[Value] = Counter({old: len(old.uses) for old in olds})
        pending = [old.node for old in olds]
        dead: set[Node] = set()
        while pending and len(dead) < MAX_SIMULATED_NODES:
            node = pending.pop()
            if node in dead or any(lost[v] < len(v.uses) or v in needed for v in node.outputs):
                continue
            dead.add(node)
            for value in filter(None, node.inputs):
                lost[value] += 1
                if lost[value] == len(value.uses) and value not in needed:
                    growth -= stored_size(value)
                    pending += [value.node] if value.node else []
        return growth, dead


def stored_size(value: Value) -> int:
    """The bytes that a value takes in the file if it is used."""
    return value.tensor.nbytes if value.node is None and value.tensor is not None else 0


def graphs(root: Graph) -> list[Graph]:
    """The graph and all its subgraphs."""
    return [root, *(subgraph for node in root.walk() for subgraph in node.subgraphs.values())]
