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
from ..graph.nodes import Graph, Node
from ..graph.tensors import NUMPY_TYPES, ArrayTensor
from .bounds import with_bounds
from .control_flow import infer_subgraphs, track_blindly
from .fallback import infer_unknown, infer_with_onnx, needs_stored_types
from .interface import input_facts
from .joining import VARYING, instantiated, with_dims
from .registry import ACTIVE_TRACKER, INFERENCES, CannotRun, Inference

MAX_PASSES = 4


class Tracker:
    """One model's inference. `extra` holds the inferences that plugins brought, by operator."""

    def __init__(self, model: Model, extra: Mapping[str, Inference] | None = None) -> None:
        self.model = model
        self.inferences = {**INFERENCES, **(extra or {})}
        self.taken_branches: dict[Node, Graph] = {}  # of each If that can go only one way
        self.may_not_run = False  # inside a subgraph, where a faulty node does not make the model invalid
        self.repeat_depth = 0  # how many enclosing nodes go over their subgraphs more than once
        self._memo: dict[Hashable, Sequence[Facts]] = {}
        self._memo_version = 0
        self._born: list[Dim] = []  # at the current node
        self._births: dict[Node, tuple[Knowledge, Sequence[Facts]]] = {}

    def track(self, knowledge: Knowledge) -> None:
        """Derive all facts, starting from the caller's assumptions. Raises InvalidModelError."""
        graph = self.model.graph
        graph.knowledge = knowledge
        declared = [input_facts(value) for value in graph.inputs]
        with self.inside(graph):
            # What a late node needs in order to run holds for the early ones too, so go again after learning.
            for passes in range(1, MAX_PASSES + 1):
                knowledge.is_learning = passes < MAX_PASSES  # so that all facts end up in the same terms
                version = knowledge.version
                for value, facts in zip(graph.inputs, declared):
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
        try:
            with graph.knowledge.active():
                yield
        finally:
            ACTIVE_TRACKER.reset(token)
            self._memo, self._memo_version, self.may_not_run, self._born = saved

    @contextlib.contextmanager
    def repeating(self, levels: int) -> Iterator[None]:
        """Count the work inside as repeated."""
        self.repeat_depth += levels
        try:
            yield
        finally:
            self.repeat_depth -= levels

    def track_nodes(self, graph: Graph) -> None:
        knowledge = graph.knowledge
        for node in graph.nodes:
            if node.graph is not None and (node.derived_at != knowledge.version or node.subgraphs):
                self.track_node(node)

    def restate(self, graph: Graph) -> None:
        """Say the early nodes' facts in terms of what the late ones taught, so that each dim has one spelling."""
        for node in graph.nodes:
            for value in node.outputs if node.graph is not None else ():
                value.facts = resolved(value.facts)

    def track_node(self, node: Node) -> None:
        for value, facts in zip(node.outputs, self.derive(node)):
            value.update(facts)

    def derive(self, node: Node) -> Sequence[Facts]:
        """The facts of the node's results."""
        operands = [value and value.facts for value in node.inputs]
        key = (node.operator, len(node.outputs), *operands)
        node.is_faulty, node.derived_at = False, self._memo_version
        if (results := self._memo.get(key)) is not None:
            return results
        self._born = []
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
        track_blindly(self, node)
        return [] if node.is_faulty else infer_unknown(node)

    def _infer(self, node: Node, operands: list[Facts | None]) -> Sequence[Facts]:
        operator = node.operator
        if objection := operator.objection(len(node.outputs), *[facts and facts.dtype for facts in operands]):
            raise CannotRun(objection)
        if node.subgraphs:
            return [self._settled(facts) for facts in infer_subgraphs(self, node, operands)]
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


def _if_short(size: Size) -> Size:
    return size if isinstance(size, int) or size.kind is Kind.SYMBOL else VARYING


def resolved(facts: Facts) -> Facts:
    """The facts with their dims in the canonical form of the present knowledge."""
    if facts.constant is not None or facts.shape is None:
        return facts
    knowledge = known()
    if knowledge.is_resolved(facts.shape + facts.contents if facts.contents else facts.shape):
        return facts
    contents = facts.contents and tuple(item and knowledge.resolve(item) for item in facts.contents)
    return facts._replace(shape=tuple(map(knowledge.resolve, facts.shape)), contents=contents)
