"""Watches a run for what the page shows: an example of each rule, and the fusions that came close."""

from __future__ import annotations

from typing import NamedTuple

from ..engine import Report
from ..engine.settings import Rewrite
from ..explaining.near_misses import UNTRIED, NearMiss, Observer, alike
from ..graph.nodes import Node
from ..patterns import Phase, Rule
from ..plugins.selection import built_in_rules
from .sketches import Sketch, sketches_of


class Example(NamedTuple):
    rule: Rule
    node: str
    before: Sketch
    after: Sketch


class Recorder:
    """A watcher for `optimize`. Call `close` after the run."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.examples: dict[str, Example] = {}  # by rule
        self.misses: list[tuple[Rule, list[NearMiss]]] = []  # in groups of like ones, the largest first
        fusions = [rule for rule in built_in_rules() if rule.phase is Phase.FUSE]
        self._observer: Observer | None = Observer(fusions, report, is_brief=True)

    def __call__(self, node: Node, rule: Rule | None, event: object) -> None:
        if isinstance(event, Rewrite) and rule is not None and rule.name not in self.examples:
            self.examples[rule.name] = Example(rule, node.label, *sketches_of(node, event))
        if self._observer is not None:
            self._observer(node, rule, event)

    def close(self) -> None:
        """Lets go of the graph."""
        observer, self._observer = self._observer, None
        if observer is None:
            return
        observer.close_visit()
        for rule in observer.rules:
            self.misses += [(rule, group) for group in alike(filter(_is_news, observer.entries(rule)))]
        self.misses.sort(key=lambda entry: -len(entry[1]))


def _is_news(miss: NearMiss) -> bool:
    return not (miss.fired or miss.is_trivial or miss.nearness[0] == UNTRIED)
