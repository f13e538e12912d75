"""Constant folding of tensors too large for the tracker to evaluate.

A result that would make the model grow is only noted on its value, and the node stays. Later nodes fold on from
there, and often end in something small. `settle` decides about what is left.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

import numpy as np

from ..evaluation import evaluate
from ..graph.facts import BOOL, FLOAT_TYPES
from ..graph.model import Model
from ..graph.nodes import Node, Value
from ..graph.tensors import BITS, ArrayTensor, LazyTensor, Tensor, byte_count
from ..operators import VIEWS
from ..patterns.builder import EAGER_BYTES
from .budget import NEGLIGIBLE_BYTES, Budget
from .editor import Editor, stored_size

DEFAULT_FOLD_LIMIT = 1 << 20
TOTAL_LIMIT_FACTOR = 128  # times the limit, plus twice the weights: the most that noted results may take
_CANNOT_FAIL = VIEWS | {"Transpose", "Concat", "Split"}


class Folder:
    def __init__(self, model: Model, editor: Editor, budget: Budget, limit: int) -> None:
        self.model = model
        self.editor = editor
        self.budget = budget
        self.limit = limit
        self.has_noted = False
        self.allowance = limit * TOTAL_LIMIT_FACTOR + 2 * budget.original_bytes

    def fold(self, node: Node) -> list[tuple[Value, Value]] | None:
        """The constants to put in place of the results, if that costs next to no room. All operands are constant."""
        if node.out.tensor is None:
            for value, tensor in zip(node.outputs, self._results(node) or ()):
                value.tensor = tensor
        if node.out.tensor is None or not (pairs := self._constants(node.outputs)):
            return None
        growth = self.editor.growth(pairs, ())
        if growth <= 0 or growth <= min(NEGLIGIBLE_BYTES, self.budget.room(self.editor.stored_bytes)):
            return pairs
        self.has_noted = True
        return None

    def _constants(self, values: Iterable[Value]) -> list[tuple[Value, Value]]:
        add = self.model.constants.add
        return [(value, add(value.tensor, value.name)) for value in values if value.uses and value.tensor]

    def _results(self, node: Node) -> list[Tensor] | None:
        sources: list[Tensor] = [value.tensor for value in node.inputs if value is not None]
        if node.op == "Identity":
            return sources
        if not sources or _dequantizes(node):
            return None
        layouts = [layout for value in node.outputs if (layout := _layout(value))]
        is_static = len(layouts) == len(node.outputs)
        if is_static:
            result_bytes = sum(byte_count(dtype, math.prod(shape)) for dtype, shape in layouts)
        elif node.op in ("NonZero", "Unique", "Compress"):
            result_bytes = 8 * (len(sources[0].shape) + 4) * sources[0].size
        else:
            return None
        if not self._can_afford(node, result_bytes, sum(source.nbytes for source in set(sources))):
            return None
        operands = [value and value.tensor for value in node.inputs]
        facts = [value.facts for value in node.outputs]

        def compute() -> list[np.ndarray]:
            return evaluate(node, [tensor and tensor.array() for tensor in operands], facts) or []

        if result_bytes <= EAGER_BYTES or all(source.in_memory for source in sources):
            return [ArrayTensor(array) for array in compute()]
        if not is_static or node.op not in _CANNOT_FAIL:
            layouts = [(tensor.dtype, tensor.shape) for tensor in map(ArrayTensor, compute())]

        def result(index: int) -> np.ndarray:
            return compute()[index]

        lazy = [LazyTensor(*layout, functools.partial(result, index)) for index, layout in enumerate(layouts)]
        return [LazyTensor.in_place_of(tensor, tensor.array, sources) for tensor in lazy]

    def _can_afford(self, node: Node, result_bytes: int, operand_bytes: int) -> bool:
        """A small model must not be able to ask for much time or memory."""
        if result_bytes <= operand_bytes and not any(value and value.node for value in node.inputs):
            return True
        if result_bytes > min(max(self.limit, operand_bytes), self.allowance):
            return False
        self.allowance -= result_bytes
        return True

    def settle(self) -> list[list[tuple[Value, Value]]]:
        """The replacements for groups of noted results that the budget can bear, each group taken as a whole.

        Groups that grow are folded all or not at all. Picking some would leave the rest for a second run.
        """
        if not self.has_noted:
            return []
        groups = [(self._constants(frontier), nodes) for frontier, nodes in self._groups()]
        growths = [_growth(pairs, nodes) for pairs, nodes in groups]
        room = self.budget.room(self.editor.stored_bytes)
        ceilings = (min(room, self.limit), min(self.budget.slack, self.limit), 0)
        totals = {c: sum(growth for growth in growths if growth <= c) for c in ceilings}
        ceiling = next((c for c in ceilings if totals[c] <= room), 0)
        self.budget.is_exhausted |= any(room < total <= self.budget.slack for total in totals.values())
        return [pairs for (pairs, _), growth in zip(groups, growths) if pairs and growth <= max(ceiling, 0)]

    def _groups(self) -> Iterable[tuple[list[Value], set[Node]]]:
        """Noted nodes that are linked by operands, and those of their results that the rest of the graph reads."""
        noted = {
            node: place
            for place, node in enumerate(self.model.graph.walk())
            if node.outputs and node.out.tensor
        }
        ungrouped, followed = dict(noted), set()
        while ungrouped:
            pending = [ungrouped.popitem()[0]]
            nodes = set(pending)
            while pending:
                node = pending.pop()
                for value in (*node.inputs, *node.outputs):
                    if (
                        value
                        and value not in followed
                        and (value.node or stored_size(value) > NEGLIGIBLE_BYTES)
                    ):
                        followed.add(value)
                        linked = [
                            n for n in {value.node, *(user for user, _ in value.uses)} if n in ungrouped
                        ]
                        for other in linked:
                            del ungrouped[other]
                        nodes.update(linked)
                        pending += linked
            results = (value for node in sorted(nodes, key=noted.__getitem__) for value in node.outputs)
            yield [value for value in results if any(user not in nodes for user, _ in value.uses)], nodes


def _layout(value: Value) -> tuple[int, tuple[int, ...]] | None:
    """The type and the shape, if all is known of them."""
    shape = value.facts.shape
    sizes = tuple(size for size in shape or () if isinstance(size, int))
    return (value.dtype, sizes) if sizes == shape and value.dtype in BITS else None


def _growth(pairs: list[tuple[Value, Value]], nodes: set[Node]) -> int:
    added = {new for _, new in pairs}
    operands = {value for node in nodes for value in node.inputs if value is not None} - added
    freed = [value for value in operands if all(user in nodes for user, _ in value.uses)]
    return sum(stored_size(value) for value in added if not value.uses) - sum(map(stored_size, freed))


def _dequantizes(node: Node) -> bool:
    """Some exporters spell DequantizeLinear as Cast and Mul."""
    source = node.inputs[0]
    is_narrow = (
        source.node is None and source.tensor.size > 1 and BITS[source.dtype] <= 8 and source.dtype != BOOL
    )
    return node.op in ("Cast", "CastLike") and is_narrow and node.out.dtype in FLOAT_TYPES
