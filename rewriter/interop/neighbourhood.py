"""Finds the nodes that an onnxscript pattern could match around one node, by operators and scalars alone.

Most tries end here, before anything is mirrored. onnxscript's own matcher has the last word.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from onnxscript.rewriter import _pattern_ir as patterns

from ..graph.nodes import Declined, Node, Value
from ..operators import DIMS, split_key
from ..patterns import need
from .mirror import Use

MAX_SEARCHED = 256  # nodes downstream, for the other results of a pattern that has several


class Neighbourhood:
    def __init__(self) -> None:
        self.nodes: dict[Node, None] = {}
        self.constant_nodes: dict[Use, str] = {}  # where the pattern spells out a Constant, and its attribute
        self._fitted: set[tuple[patterns.NodePattern, Node]] = set()

    def add(self, pattern: patterns.NodePattern, node: Node) -> None:
        """Add the node and all upstream that the pattern covers. Raises Declined if it does not fit."""
        if (pattern, node) in self._fitted:
            return
        if not is_operator(pattern, node):
            raise Declined(f"expected {pattern.op}, found {node}")
        need(True)  # `explain` ranks misses by the needs that were met
        for index, operand in enumerate(pattern.inputs):
            self._add_operand(operand, node, index)
        self._fitted.add((pattern, node))
        self.nodes[node] = None

    def fits(self, pattern: patterns.NodePattern, node: Node) -> bool:
        """Add the node if it fits."""
        try:
            self.add(pattern, node)
        except Declined:
            return False
        return True

    def _add_operand(self, pattern: patterns.ValuePattern | None, user: Node, index: int) -> None:
        value = user.operand(index)
        if choices := alternatives(pattern):
            refusals = []
            for choice in choices:
                try:
                    self._add_operand(choice, user, index)
                except Declined as refusal:
                    refusals.append(refusal.args[0])
            if len(refusals) == len(choices):
                raise Declined("; or ".join(refusals))
        elif isinstance(pattern, patterns.Constant):
            if value is None or not _may_equal(value, pattern):
                raise Declined(f"operand {index} of {user} is not the constant {pattern}")
        elif isinstance(pattern, patterns.NodeOutputPattern):
            producer = pattern.producer()
            if value is not None and value.is_constant and producer.op_type == "Constant":
                self.constant_nodes[user, index] = _constant_attribute(producer, value)
            elif value is None or value.node is None:
                raise Declined(f"operand {index} of {user} does not come from {producer.op}")
            else:
                self.add(producer, value.node)

    def downstream(self, pattern: patterns.GraphPattern) -> list[Node]:
        """The nodes that the pattern's operators link to the present ones, and the present ones."""
        found = list(self.nodes)
        values = dict.fromkeys(
            v for node in found for v in (*node.outputs, *node.inputs) if v and not v.tensor
        )
        seen, pending = set(found), list(values)
        for value in pending:
            for user, _ in itertools.islice(value.uses, MAX_SEARCHED):
                if (
                    user not in seen
                    and len(found) < MAX_SEARCHED
                    and any(is_operator(p, user) for p in pattern)
                ):
                    seen.add(user)
                    found.append(user)
                    pending += user.outputs
        return found

    def widen(self, count: int) -> None:
        """Add the nearest producers, since conditions often look beyond the pattern."""
        pending, limit = list(self.nodes), len(self.nodes) + count
        for node in pending:
            for value in node.inputs if node.op != DIMS else ():
                if value and value.node and value.node not in self.nodes and len(self.nodes) < limit:
                    self.nodes[value.node] = None
                    pending.append(value.node)


def is_operator(pattern: patterns.NodePattern, node: Node) -> bool:
    domain, name = split_key(node.op)
    return pattern.op.matches(name) and pattern.domain.matches(domain)


def alternatives(pattern: patterns.ValuePattern | None) -> Sequence[patterns.ValuePattern]:
    """Of an OrValue. Any other pattern has none."""
    if isinstance(pattern, patterns.OpIdDispatchOr):
        return [choice for _, choice in pattern._op_to_pattern.values()]
    return pattern._values if isinstance(pattern, patterns.BacktrackingOr) else []


def _may_equal(value: Value, pattern: patterns.Constant) -> bool:
    if value.scalar is None or isinstance(pattern.value, list):
        return value.is_constant
    return math.isclose(value.scalar, pattern.value, rel_tol=pattern._rel_tol, abs_tol=pattern._abs_tol)


def _constant_attribute(pattern: patterns.NodePattern, value: Value) -> str:
    """The working graph forgets how a constant was spelled, so take the one that the pattern asks for."""
    kind = {"int64": "int", "float32": "float"}.get(value.array.dtype.name) if pattern.attributes else None
    short = f"value_{kind}{'s' * value.rank}"
    return short if short in pattern.attributes else "value"
