"""Picks the few rules that could match a node, by its operator and those of its operands' producers."""

from __future__ import annotations

import functools
from typing import TypeAlias

from ..graph.nodes import Node
from ..patterns.matcher import CONSTANT, Variant
from ..patterns.rule import Rule

_OPERANDS_SEEN = 3
_NOTED = "a constant with a producer"
Candidate: TypeAlias = tuple[Rule, Variant]
Key: TypeAlias = tuple[str | None, ...]


class _Index:
    """What does not depend on the model, and so serves every run with these rules."""

    def __init__(self, rules: tuple[Rule, ...]) -> None:
        self._variants = [(rule, variant) for rule in rules for variant in rule.variants]
        self.matches_any = any(variant.ops is None for _, variant in self._variants)
        self.root_ops = {op for _, variant in self._variants for op in variant.ops or ()}
        self.rooted_at = functools.lru_cache(maxsize=1024)(self._rooted_at)
        self.fitting = functools.lru_cache(maxsize=8192)(self._fitting)

    def _rooted_at(self, op: str | None) -> list[Candidate]:
        return [
            (rule, variant) for rule, variant in self._variants if variant.ops is None or op in variant.ops
        ]

    def _fitting(self, key: Key) -> list[Candidate]:
        return [
            (rule, variant)
            for rule, variant in self.rooted_at(key[0])
            if all(ops is None or op in ops or op is _NOTED for ops, op in zip(variant.operand_ops, key[1:]))
        ]


_index = functools.lru_cache(maxsize=16)(_Index)


class Dispatch:
    def __init__(self, rules: tuple[Rule, ...], present: set[str]) -> None:
        """`present` is the operators that the model has. Call `refresh` when it grows."""
        self._index = _index(rules)
        self._present = present
        self.refresh()

    def refresh(self) -> None:
        self._cache: dict[Key, list[Candidate]] = {}
        self._is_possible = functools.cache(self._has_needed_ops)
        self.root_ops = self._present if self._index.matches_any else self._index.root_ops & self._present

    def _has_needed_ops(self, variant: Variant) -> bool:
        return all(ops is None or not ops.isdisjoint(self._present) for ops in variant.needed_ops)

    def candidates(self, node: Node) -> list[Candidate]:
        parts: list[str | None] = [node.op]
        for value in node.inputs[:_OPERANDS_SEEN]:
            if value is None or value.tensor is None:
                parts.append(value and value.op)
            else:
                parts.append(CONSTANT if value.node is None else _NOTED)
        if (candidates := self._cache.get(key := tuple(parts))) is None:
            fitting = self._index.fitting(key)
            candidates = self._cache[key] = [each for each in fitting if self._is_possible(each[1])]
        return candidates
