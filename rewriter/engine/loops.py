"""What a Loop carries and tests for nothing. No rule can change that, as it takes a new body."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from onnx import TensorProto

from ..graph.model import Model
from ..graph.nodes import Graph, Node, Value
from ..graph.tensors import ArrayTensor
from .editor import Editor

_WIDE = (TensorProto.INT32, TensorProto.INT64, TensorProto.FLOAT, TensorProto.DOUBLE)
_FIRST_CARRIED = 2  # among the Loop's operands and its body's inputs


class LoopTrimmer:
    """Finds one thing at a time that a loop can do without."""

    def __init__(self, node: Node, model: Model, editor: Editor) -> None:
        self.node, self.model, self.editor = node, model, editor
        self.body: Graph = node.subgraphs["body"]
        self.slots = list(
            zip(node.inputs[_FIRST_CARRIED:], self.body.inputs[_FIRST_CARRIED:], self.body.outputs[1:])
        )
        self.counters = {self.body.inputs[0]} | {
            before
            for initial, before, after in self.slots
            if initial.scalar == 0 and _before_step(after) is before
        }

    def next_step(self) -> Callable[[], None] | None:
        """What removes it, if there is any."""
        node, body = self.node, self.body
        for initial, before, after in self.slots:
            is_read = any(user is not body.exit for user, _ in before.uses)
            if after in (before, initial) and is_read and not self.editor.would_share_memory(before, initial):
                return partial(self.editor.replace, [(before, initial)])
        if node.inputs[0] is not None and body.outputs[0].op and self._is_below_limit(body.outputs[0]):
            return self._run_to_limit
        idle = [
            index for index, result in enumerate(node.outputs) if not result.uses and self._is_idle(index)
        ]
        if self.slots and idle[: len(self.slots)] == list(range(len(self.slots))):
            del idle[0]  # runtimes and old opsets want a loop to carry something
        return partial(self._drop, idle) if idle else None

    def _is_below_limit(self, condition: Value) -> bool:
        """Whether the condition holds for as long as the limit on trips would let the loop go on anyway."""
        if condition.op == "And":
            return all(x.op == "Less" and self._is_below_limit(x) for x in condition.producer.inputs)
        if condition.op != "Less" or condition.facts.size != 1:
            return False
        count, end = map(_uncast, condition.producer.inputs)
        limit = _uncast(self.node.inputs[0])
        contents = end.facts.contents
        is_limit = end is limit or (
            contents is not None and None not in contents and contents == limit.facts.contents
        )
        return is_limit and (
            count in self.counters or _before_step(count) in self.counters or count.scalar == 0
        )

    def _run_to_limit(self) -> None:
        start, places = self.node.operand(1), [(self.body.exit, 0)]
        if start is not None and self._is_below_limit(start):
            places.append((self.node, 1))
        for reader, index in places:
            old = reader.inputs[index]
            self.editor.set_operand(
                reader, index, self.model.constants.add(ArrayTensor(np.ones(old.shape, bool)))
            )
            self.editor.remove_dead([old.producer])
        self.editor.changes += 1

    def _is_idle(self, index: int) -> bool:
        """Whether the body needs nothing of a result. The number of the trip can index in place of a counter."""
        if index >= len(self.slots):
            return True
        _, before, after = self.slots[index]
        handover = (self.body.exit, 1 + index)
        if before in self.counters and after.uses.keys() == {handover}:
            is_alike = before.facts.shape == self.body.inputs[0].facts.shape
            return all(
                user is after.node or (is_alike and (user.op, place) == ("Gather", 1))
                for user, place in before.uses
            )
        return before.uses.keys() <= {handover}

    def _drop(self, idle: list[int]) -> None:
        dropped = [self.slots[index][1] for index in idle if index < len(self.slots)]
        self.editor.keep_results(
            self.node, [index for index in range(len(self.node.outputs)) if index not in idle]
        )
        self.editor.replace([(counter, self.body.inputs[0]) for counter in dropped if counter.uses])


def _uncast(value: Value) -> Value:
    """The count that a value is, in another type. Two counts that floats cannot tell apart lie within rounding."""
    while value.op == "Cast" and value.dtype in _WIDE and value.producer.inputs[0].is_integer:
        if value.dtype == TensorProto.INT32 and value.facts.contents is None:  # it may wrap
            break
        value = value.producer.inputs[0]
    return value


def _before_step(value: Value) -> Value | None:
    """The integer to which this value adds 1."""
    if value.op != "Add" or value.dtype not in _WIDE[:2]:
        return None
    count, step = sorted(value.producer.inputs, key=lambda operand: operand.is_constant)
    return count if step.scalar == 1 and count.facts.shape == value.facts.shape else None
