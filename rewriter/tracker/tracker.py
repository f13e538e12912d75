"""Derives the facts of each node's results from those of its operands."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from ..dims import ContradictionError, Dim, Kind, Knowledge, Size, TooComplexError, known
from ..errors import InvalidModelError
from ..evaluation import evaluate
from ..graph.facts import UNKNOWN, Facts, is_small
from ..graph.model import Model
from ..graph.nodes import Graph, Node, Value
from ..graph.tensors import NUMPY_TYPES, ArrayTensor
from .bounds import with_bounds
from .fallback import infer_unknown, infer_with_onnx, needs_stored_types, stored_facts
from .interface import input_facts
from .joining import VARYING, instantiated, with_dims
from .registry import ACTIVE_TRACKER, INFERENCES, SUBGRAPH_INFERENCES, CannotRun, Inference

MAX_PASSES = 4
MAX_REPEAT_DEPTH = 2  # nested deeper than this, nothing is tracked twice: that would take exponential time
LOOK_AHEAD = 60  # nodes that are tried in order to rule a case out
MAX_DOUBTS = 6  # dims of which we try to show that they cannot be 0


class Tracker:
    """One model's inference. `extra` holds the inferences that plugins brought, by operator."""

    def __init__(self, model: Model, extra: Mapping[str, Inference] | None = None) -> None:
        self.model = model
        self.inferences = {**INFERENCES, **(extra or {})}
        self.declared: dict[Value, Facts] = {}  # the inputs' facts, before anything is learned
        self.taken_branches: dict[Node, Graph] = {}  # of each If that can go only one way
        self.may_not_run = False  # inside a subgraph, where a faulty node does not make the model invalid
        self.doubts: list[Dim] = []  # at the current node
        self._doubted: set[Dim] = set()
        self._repeat_depth = 0  # how many enclosing nodes go over their subgraphs more than once
        self._memo: dict[Hashable, Sequence[Facts]] = {}
        self._memo_version = 0
        self._born: list[Dim] = []  # at the current node
        self._births: dict[Node, tuple[Knowledge, Sequence[Facts]]] = {}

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
        knowledge.is_learning = True

    @contextlib.contextmanager
    def inside(self, graph: Graph, may_not_run: bool = False) -> Iterator[None]:
        """Work with the knowledge of `graph`."""
        saved = self._memo, self._memo_version, self.may_not_run, self._born
        self._memo, self._memo_version, self._born = {}, graph.knowledge.version, []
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
            self._memo, self._memo_version, self.may_not_run, self._born = saved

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
        """Track the subgraphs without knowing what they are called with."""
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
                self.track_node(node)
        self.doubts = []

    def derive(self, node: Node) -> Sequence[Facts]:
        """The facts of the node's results."""
        operands = [value and value.facts for value in node.inputs]
        key = (node.operator, len(node.outputs), *operands)
        node.is_faulty, node.derived_at = False, self._memo_version
        if (results := self._memo.get(key)) is not None:
            return results
        self._born, self.doubts = [], []
        is_generic = not node.subgraphs and not needs_stored_types(node, operands)
        try:
            results = self._infer(node, [facts and resolved(facts) for facts in operands])
        except (TooComplexError, CannotRun, ContradictionError) as error:
            results, is_generic = self._give_up(node, error), False
        if len(results) != len(node.outputs):
            results = [*results, *[UNKNOWN] * len(node.outputs)][: len(node.outputs)]
        if self._born:
            results = self._with_earlier_dims(node, results)
        if (version := known().version) != self._memo_version:
            self._memo, self._memo_version = {}, version
        elif is_generic and not self._born:
            self._memo[key] = results
        return results

    def _give_up(self, node: Node, error: Exception) -> Sequence[Facts]:
        node.is_faulty = not isinstance(error, TooComplexError)
        if node.is_faulty and not self.may_not_run:
            raise InvalidModelError(f"{node} cannot run: {error}.") from None
        self.taken_branches.pop(node, None)
        results = self.track_blindly(node)
        return [] if node.is_faulty else results

    def _infer(self, node: Node, operands: list[Facts | None]) -> Sequence[Facts]:
        operator = node.operator
        if objection := operator.objection(len(node.outputs), *[facts and facts.dtype for facts in operands]):
            raise CannotRun(objection)
        if node.subgraphs:
            if node.op not in SUBGRAPH_INFERENCES:
                return self.track_blindly(node)
            return list(map(self._settled, SUBGRAPH_INFERENCES[node.op](self, node, *operands)))
        infer = self.inferences.get(node.op, infer_with_onnx)
        try:
            inferred = infer(node, *operands)
        except TooComplexError:  # new names for the long dims keep the rank and the short ones
            inferred = infer(
                node, *(facts and instantiated(with_dims(facts, _if_short)) for facts in operands)
            )
        if isinstance(inferred, Facts):
            results = [self._settled(inferred)]
        else:
            results = list(map(self._settled, inferred[: len(node.outputs)]))
        if results and results[0].constant and all(facts.constant for facts in results):
            return results
        return self._evaluated(node, operands, results) or with_bounds(node, operands, results)

    def _settled(self, facts: Facts) -> Facts:
        """The facts in their canonical form, which for known numbers is that of the constant."""
        facts = resolved(facts)
        contents = facts.contents
        if facts.constant is None and contents is not None and all(type(item) is int for item in contents):
            numbers, shape = cast("tuple[tuple[int, ...], tuple[int, ...]]", (contents, facts.shape))
            return self.model.constants.integers(numbers, shape, facts.dtype).facts
        return facts

    def _evaluated(
        self, node: Node, operands: list[Facts | None], results: list[Facts]
    ) -> list[Facts] | None:
        """The results as constants, if they and the operands are small constants."""
        needed = operands[:1] if node.op == "CastLike" else operands
        for facts in needed:
            if facts is not None and facts.constant is None:
                return None
        if not node.operator.is_pure:
            return None
        if not all(isinstance(size := facts.size, int) and is_small(facts.dtype, size) for facts in results):
            return None
        arrays = [facts.constant.array() if facts and facts.constant else None for facts in needed]
        if needed is not operands:  # of the other operand only the type counts
            if results[0].dtype not in NUMPY_TYPES:
                return None
            arrays.append(np.empty(0, NUMPY_TYPES[results[0].dtype]))
        outputs = evaluate(node, arrays, results)
        return None if outputs is None else [self.model.constants.add(ArrayTensor(x)).facts for x in outputs]

    def fresh(self, low: Size = 0, high: Size | None = None) -> Dim:
        """A new dim."""
        self._born.append(dim := known().new_symbol(low, high))
        return dim

    def _with_earlier_dims(self, node: Node, results: Sequence[Facts]) -> Sequence[Facts]:
        """A node that is derived again keeps its dims, so that what was learned about them stays."""
        knowledge = known()
        earlier_knowledge, earlier = self._births.get(node, (None, ()))
        if earlier_knowledge is knowledge:
            for new, old in zip(results, earlier):
                for size, old_size in zip(new.shape or (), old.shape or ()):
                    if isinstance(size, Dim) and size in self._born:
                        knowledge.rename(size, old_size)
            results = [resolved(facts) for facts in results]
        else:
            node.symbols = self._born
        self._births[node] = knowledge, results
        return results


def _captured(graph: Graph) -> set[Value]:
    """The values of outer graphs that the graph's own nodes read."""
    if graph.outer is None or graph.knowledge is graph.outer.knowledge:
        return set()
    read = {value for node in graph.nodes if node.graph is not None for value in node.inputs if value}
    return {value for value in read if value.node is None or value.node.graph is not graph}.difference(
        graph.inputs
    )


def _if_short(size: Size) -> Size:
    return size if isinstance(size, int) or size.kind is Kind.SYMBOL else VARYING


def resolved(facts: Facts) -> Facts:
    """The facts with their dims in the canonical form of the present knowledge."""
    if facts.constant is not None or facts.shape is None:
        return facts
    knowledge = known()
    if knowledge.is_resolved(facts.shape + facts.contents if facts.contents else facts.shape):
        return facts
    contents = facts.contents and tuple(x if x is None else knowledge.resolve(x) for x in facts.contents)
    return facts._replace(shape=tuple(map(knowledge.resolve, facts.shape)), contents=contents)
