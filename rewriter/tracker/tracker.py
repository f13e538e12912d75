"""Derives the facts of each node's results from those of its operands."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Mapping, Sequence

from ..dims import ContradictionError, Dim, Knowledge, Size, TooComplexError, known, symbol
from ..errors import InvalidModelError
from ..graph.facts import UNKNOWN, Facts, is_small
from ..graph.model import Model
from ..graph.nodes import Graph, Node
from ..graph.tensors import ArrayTensor
from .bounds import with_bounds
from .control_flow import infer_subgraphs
from .evaluation import evaluate
from .fallback import infer_unknown, infer_with_onnx
from .interface import input_facts
from .registry import ACTIVE_TRACKER, INFERENCES, CannotRun, Inference

MAX_PASSES = 3


class Tracker:
    """One model's inference. `extra` holds the inferences that plugins brought, by operator."""

    def __init__(self, model: Model, extra: Mapping[str, Inference] | None = None) -> None:
        self.model = model
        self.inferences = {**INFERENCES, **(extra or {})}
        self.taken_branches: dict[Node, Graph] = {}  # of each If that can go only one way
        self.may_not_run = False  # inside a subgraph, where a faulty node does not make the model invalid
        self._memo: dict[Hashable, Sequence[Facts]] = {}
        self._memo_version = 0
        self._node: Node | None = None
        self._symbols_used = 0  # by the current node
        self._symbol_count = 0

    def track(self, knowledge: Knowledge) -> None:
        """Derive all facts, starting from the caller's assumptions. Raises InvalidModelError."""
        graph = self.model.graph
        graph.knowledge = knowledge
        declared = [input_facts(value) for value in graph.inputs]
        with self.inside(graph):
            # What a late node needs in order to run holds for the early ones too, so go again after learning.
            for _ in range(MAX_PASSES):
                version = knowledge.version
                for value, facts in zip(graph.inputs, declared):
                    value.facts = resolved(facts)
                self.track_nodes(graph)
                if knowledge.version == version:
                    break

    @contextlib.contextmanager
    def inside(self, graph: Graph, may_not_run: bool = False) -> Iterator[None]:
        """Work with the knowledge of `graph`."""
        saved = self._memo, self._memo_version, self.may_not_run, self._node, self._symbols_used
        self._memo, self._memo_version = {}, graph.knowledge.version
        self.may_not_run |= may_not_run
        token = ACTIVE_TRACKER.set(self)
        try:
            with graph.knowledge.active():
                yield
        finally:
            ACTIVE_TRACKER.reset(token)
            self._memo, self._memo_version, self.may_not_run, self._node, self._symbols_used = saved

    def track_nodes(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.graph is not None:
                for value, facts in zip(node.outputs, self.derive(node)):
                    value.facts = facts

    def derive(self, node: Node) -> Sequence[Facts]:
        """The facts of the node's results."""
        operands = [value and value.facts for value in node.inputs]
        key = node.derived_from = (node.operator, len(node.outputs), *operands)
        if (results := self._memo.get(key)) is not None:
            return results
        self._node, self._symbols_used = node, 0
        node.is_faulty = False
        try:
            results = self._infer(node, [facts and resolved(facts) for facts in operands])
        except TooComplexError:
            results = infer_unknown(node)
        except (CannotRun, ContradictionError) as error:
            if not self.may_not_run:
                raise InvalidModelError(f"{node} cannot run: {error}.") from None
            node.is_faulty = True
            results = []
        results = [*results, *[UNKNOWN] * (len(node.outputs) - len(results))]
        if (version := known().version) != self._memo_version:
            self._memo, self._memo_version = {}, version
        elif not (self._symbols_used or node.is_faulty or node.subgraphs) and node.operator.schema is not None:
            self._memo[key] = results
        return results

    def _infer(self, node: Node, operands: list[Facts | None]) -> Sequence[Facts]:
        operator = node.operator
        if objection := operator.objection([facts and facts.dtype for facts in operands], len(node.outputs)):
            raise CannotRun(objection)
        if node.subgraphs:
            return infer_subgraphs(self, node, operands)
        inferred = self.inferences.get(node.op, infer_with_onnx)(node, *operands)
        results = [resolved(facts) for facts in ([inferred] if isinstance(inferred, Facts) else inferred)]
        if len(results) == 1 and (contents := results[0].contents) is not None:
            dtype, shape = results[0][:2]
            if all(isinstance(item, int) for item in contents):
                return [self.model.constants.integers(contents, shape, dtype).facts]  # type: ignore[arg-type]
        return self._evaluated(node, operands, results) or with_bounds(node, operands, results)

    def _evaluated(self, node: Node, operands: list[Facts | None], results: list[Facts]) -> list[Facts] | None:
        """The results as constants, if they and the operands are small constants."""
        if not node.operator.is_pure or any(facts and facts.constant is None for facts in operands):
            return None
        if not all(isinstance(size := facts.size, int) and is_small(facts.dtype, size) for facts in results):
            return None
        arrays = evaluate(node, [facts and facts.constant and facts.constant.array() for facts in operands], results)
        return arrays and [self.model.constants.add(ArrayTensor(array)).facts for array in arrays]  # type: ignore[return-value]

    def fresh(self, low: Size = 0, high: Size | None = None) -> Dim:
        """A new dim. A node gets the same ones in every pass, so that what was learned about them stays."""
        node = self._node
        assert node is not None
        if node.symbols is None:
            node.symbols = []
        if self._symbols_used == len(node.symbols):
            self._symbol_count += 1
            node.symbols.append(symbol(f"_{self._symbol_count}", inner=True))
        dim = node.symbols[self._symbols_used]
        self._symbols_used += 1
        known().bound_new_symbol(dim, low, high)
        return dim


def resolved(facts: Facts) -> Facts:
    """The facts with their dims in the canonical form of the present knowledge."""
    if facts.constant is not None or facts.shape is None:
        return facts
    resolve = known().resolve
    shape = tuple(map(resolve, facts.shape))
    contents = facts.contents and tuple(item and resolve(item) for item in facts.contents)
    return facts if shape == facts.shape and contents == facts.contents else facts._replace(shape=shape, contents=contents)
