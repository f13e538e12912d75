"""Picks the few rules that could match a node, by its operator and those of its operands' producers."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from ..graph.nodes import Node
from ..patterns.matcher import CONSTANT, Variant
from ..patterns.rule import Rule

_OPERANDS_SEEN = 3
_NOTED = "a constant with a producer"
Candidate = tuple[Rule, Variant]


class Dispatch:
    def __init__(self, rules: Iterable[Rule], present: set[str]) -> None:
        """`present` is the operators that the model has. Call `refresh` when it grows."""
        self._rules = list(rules)
        self._present = present
        self.refresh()

    def refresh(self) -> None:
        self._cache: dict[Hashable, list[Candidate]] = {}
        self.by_op: dict[str, list[Candidate]] = {}
        present = self._present
        for rule in self._rules:
            for variant in rule.variants:
                if all(ops is None or not ops.isdisjoint(present) for ops in variant.needed_ops):
                    for op in present if variant.ops is None else variant.ops & present:
                        self.by_op.setdefault(op, []).append((rule, variant))

    def candidates(self, node: Node) -> list[Candidate]:
        key = [node.op]
        for value in node.inputs[:_OPERANDS_SEEN]:
            if value is None or value.tensor is None:
                key.append(value and value.node and value.node.op)  # type: ignore[arg-type]
            else:
                key.append(CONSTANT if value.node is None else _NOTED)
        if (candidates := self._cache.get(frozen := tuple(key))) is None:
            candidates = self._cache[frozen] = [
                (rule, variant)
                for rule, variant in self.by_op.get(node.op, ())
                if all(
                    ops is None or op in ops or op is _NOTED for ops, op in zip(variant.operand_ops, key[1:])
                )
            ]
        return candidates
