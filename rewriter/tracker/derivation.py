"""Derives the facts of one node's results from those of its operands."""

from __future__ import annotations

import abc
from collections.abc import Hashable, Mapping, Sequence
from typing import cast

import numpy as np

from ..dims import ContradictionError, Dim, Kind, Knowledge, Size, TooComplexError, known
from ..errors import InvalidModelError
from ..evaluation import evaluate
from ..graph.facts import UNKNOWN, Facts, is_small
from ..graph.model import Model
from ..graph.nodes import Node
from ..graph.tensors import NUMPY_TYPES, ArrayTensor
from .bounds import with_bounds
from .fallback import infer_with_onnx, needs_stored_types
from .joining import VARYING, instantiated, with_dims
from .registry import INFERENCES, SUBGRAPH_INFERENCES, CannotRun, Inference


class Deriver(abc.ABC):
    """`extra` holds the inferences that plugins brought, by operator."""

    def __init__(self, model: Model, extra: Mapping[str, Inference] | None = None) -> None:
        self.model = model
        self.inferences = {**INFERENCES, **(extra or {})}
        self.may_not_run = False  # inside a subgraph, where a faulty node does not make the model invalid
        self.doubts: list[Dim] = []  # at the current node
        # Results, with the version of the knowledge that they were derived from.
        self._memo: dict[Hashable, tuple[Sequence[Facts], int]] = {}
        self._born: list[Dim] = []  # at the current node
        self._births: dict[Node, tuple[Knowledge, Sequence[Facts]]] = {}

    @abc.abstractmethod
    def track_blindly(self, node: Node) -> list[Facts]:
        """Track the node's subgraphs without knowing what they are called with."""

    def derive(self, node: Node) -> Sequence[Facts]:
        """The facts of the node's results."""
        operands = [value and value.facts for value in node.inputs]
        key = (node.operator, len(node.outputs), *operands)
        node.is_faulty = False
        if (entry := self._memo.get(key)) is not None:
            results, node.derived_at = entry
            return results
        knowledge = known()
        node.derived_at, ranges = knowledge.version, knowledge.narrowings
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
        if knowledge.version == node.derived_at:
            if is_generic and not self._born:
                self._memo[key] = results, node.derived_at
        # Each layer of a decoder teaches something of its own cache. What is memoized stays true, and is good
        # enough where another pass follows.
        elif self.may_not_run or knowledge.narrowings != ranges:
            self._memo.clear()
        return results

    def _give_up(self, node: Node, error: Exception) -> Sequence[Facts]:
        node.is_faulty = not isinstance(error, TooComplexError)
        if node.is_faulty and not self.may_not_run:
            raise InvalidModelError(f"{node} cannot run: {error}.") from None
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
