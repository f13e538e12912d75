"""Goes over a model's graphs until their facts are settled."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from ..dims import ContradictionError, Dim, Knowledge, Size, TooComplexError, known
from ..graph.facts import Facts
from ..graph.model import Model
from ..graph.nodes import Graph, Node, Value
from .derivation import Deriver, resolved
from .fallback import infer_unknown, stored_facts
from .interface import input_facts
from .joining import VARYING, instantiated, with_dims
from .registry import ACTIVE_TRACKER, CannotRun, Inference

MAX_PASSES = 4
MAX_REPEAT_DEPTH = 2  # nested deeper than this, nothing is tracked twice: that would take exponential time
LOOK_AHEAD = 60  # nodes that are tried in order to rule a case out
MAX_DOUBTS = 6  # dims of which we try to show that they cannot be 0


class Tracker(Deriver):
    """One model's inference."""

    def __init__(self, model: Model, extra: Mapping[str, Inference] | None = None) -> None:
        super().__init__(model, extra)
        self.declared: dict[Value, Facts] = {}  # the inputs' facts, before anything is learned
        self.taken_branches: dict[Node, Graph] = {}  # of each If that can go only one way
        self._doubted: set[Dim] = set()
        self._repeat_depth = 0  # how many enclosing nodes go over their subgraphs more than once

    def track(self, knowledge: Knowledge) -> None:
        """Derive all facts, starting from the caller's assumptions. Raises InvalidModelError."""
        graph = self.model.graph
        graph.knowledge = knowledge
        self.declared = input_facts(graph)
        with self.inside(graph):
            # What a late node needs in order to run holds for the early ones too, so go again after learning.
            for passes in range(1, MAX_PASSES + 1):
                knowledge.is_learning = passes < MAX_PASSES  # so that all facts end up in the same terms
                version = knowledge.version
                for value, facts in self.declared.items():
                    value.update(resolved(facts))
                self.track_nodes(graph)
                if knowledge.version == version:
                    break
                self._memo.clear()
        knowledge.is_learning = True

    @contextlib.contextmanager
    def inside(self, graph: Graph, may_not_run: bool = False) -> Iterator[None]:
        """Work with the knowledge of `graph`."""
        saved = self._memo, self.may_not_run, self._born
        self._memo, self._born = {}, []
        self.may_not_run |= may_not_run
        token = ACTIVE_TRACKER.set(self)
        outer_facts = {}
        try:
            with graph.knowledge.active():
                # In here, values from outside are said in the terms that were learned in here.
                for value in _captured(graph):
                    if (shape := resolved(value.facts).shape) != value.facts.shape:
                        outer_facts[value], value.facts = value.facts, value.facts._replace(shape=shape)
                yield
        finally:
            for value, facts in outer_facts.items():
                value.facts = facts
            ACTIVE_TRACKER.reset(token)
            self._memo, self.may_not_run, self._born = saved

    @property
    def may_repeat(self) -> bool:
        return self._repeat_depth < MAX_REPEAT_DEPTH

    @contextlib.contextmanager
    def repeating(self, levels: int = 1) -> Iterator[None]:
        """Count the work inside as repeated."""
        self._repeat_depth += levels
        try:
            yield
        finally:
            self._repeat_depth -= levels

    def track_nodes(self, graph: Graph) -> None:
        knowledge = graph.knowledge
        for node in graph.nodes:
            if node.graph is not None and (node.derived_at != knowledge.version or node.subgraphs):
                self.track_node(node)
                if self.doubts:
                    self._settle_doubts(node)

    def track_node(self, node: Node) -> None:
        for value, facts in zip(node.outputs, self.derive(node)):
            value.update(facts)

    def track_subgraph(self, graph: Graph, inputs: Sequence[Facts] = ()) -> list[Facts]:
        """The facts of its outputs. What is learned inside stays there, and dims born there become VARYING."""
        if len(inputs) != len(graph.inputs):
            raise CannotRun(f"its subgraph has {len(graph.inputs)} inputs, not {len(inputs)}")
        inner = graph.knowledge = Knowledge(known())

        def exported(size: Size) -> Size:
            candidates = (inner.resolve(size), size)
            return next(
                (x for x in candidates if isinstance(x, int) or x.symbols.isdisjoint(inner.born)), VARYING
            )

        with self.inside(graph, may_not_run=True):
            for value, facts in zip(graph.inputs, inputs):
                value.update(instantiated(facts))
            version = inner.version
            self.track_nodes(graph)
            # Say the early nodes' facts in terms of what the late ones taught, so that each dim has one spelling.
            for node in graph.nodes if inner.version != version else ():
                for value in node.outputs if node.graph is not None else ():
                    value.facts = resolved(value.facts)
            return [with_dims(value.facts, exported) for value in graph.outputs]

    def track_blindly(self, node: Node) -> list[Facts]:
        self.taken_branches.pop(node, None)
        for graph in node.subgraphs.values():
            self.track_subgraph(graph, [stored_facts(value) for value in graph.inputs])
        return infer_unknown(node)

    def fails(self, node: Node) -> bool:
        """Whether the node was found to fail whenever it is reached."""
        branch = self.taken_branches.get(node)
        is_faulty = node.is_faulty or (branch is not None and any(map(self.fails, branch.nodes)))
        return is_faulty and node.graph is not None

    def fails_from(self, node: Node, case: Knowledge, results: Sequence[Facts] = ()) -> bool:
        """Whether in this case the node fails or one soon after it does. `results` stand in for the node."""
        assert node.graph is not None
        nodes = node.graph.nodes
        start = nodes.index(node) + bool(results)
        trial = Graph(node.graph.proto, node.graph)
        trial.knowledge = case
        with self.inside(trial, may_not_run=True), self.repeating(MAX_REPEAT_DEPTH):
            for value, facts in zip(node.outputs, results):
                value.update(instantiated(facts))
            for later in nodes[start : start + LOOK_AHEAD]:
                if later.graph is not None:
                    self.track_node(later)  # the pass that is under way derives these facts again
                    if self.fails(later):
                        return True
        return False

    def _settle_doubts(self, node: Node) -> None:
        """Learn of each doubted dim that it is positive, if the nodes from here on fail where it is not."""
        doubts, knowledge = self.doubts, known()
        for dim in doubts if knowledge.is_learning and not self.may_not_run else ():
            if dim not in self._doubted and len(self._doubted) < MAX_DOUBTS:
                self._doubted.add(dim)
                with contextlib.suppress(ContradictionError, TooComplexError):
                    with (case := Knowledge(knowledge)).active():
                        case.learn_equal(dim, 0)
                    if self.fails_from(node, case):
                        knowledge.learn_at_most(1, dim)
                        self._memo.clear()
                self.track_node(node)
        self.doubts = []


def _captured(graph: Graph) -> set[Value]:
    """The values of outer graphs that the graph's own nodes read."""
    if graph.outer is None or graph.knowledge is graph.outer.knowledge:
        return set()
    read = {value for node in graph.nodes if node.graph is not None for value in node.inputs if value}
    return {value for value in read if value.node is None or value.node.graph is not graph}.difference(
        graph.inputs
    )
