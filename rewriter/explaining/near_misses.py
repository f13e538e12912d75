"""Watches a run, and keeps for each node the nearest that some rules came to firing there."""

from __future__ import annotations

import dataclasses
import functools
import linecache
import re
import sys
import traceback
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from ..engine import Report
from ..graph.nodes import Declined, Node
from ..operators import split_key
from ..patterns import Phase, Rule, need
from ..patterns.matcher import Miss, Variant
from .wording import MAX_FACTS, facts_in_words

# How far a rule got at a node. Within a stage, the steps of the pattern or the needs that were met count.
MISMATCHED, UNTRIED, DECLINED, REFUSED, FIRED = range(5)
# The operators that match, and the needs that are met, from which on a miss is more than chance.
TELLING_OPERATORS, TELLING_NEEDS = 4, 2


@dataclass(frozen=True)
class NearMiss:
    """One entry of an explanation. `str()` puts it in words."""

    node: str | None  # the name of the node, or of its result; None if the entry is about several or none
    reason: str
    operator: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)  # of the values at hand, by the rule's names
    location: str | None = None  # the file, line and text of the statement that declined
    fired: bool = False
    nearness: tuple[int, int] = (MISMATCHED, 0)
    is_trivial: bool = False  # little more than the node's operator speaks for the rule, or the node is gone

    def __str__(self) -> str:
        subject = "" if self.node is None else f"{self.operator} node {self.node!r}: ".lstrip()
        details = [f"at {self.location}"] if self.location else []
        details += [f"{name}: {text}" for name, text in self.facts.items()]
        return "\n    ".join([subject + self.reason, *details])


def alike(misses: Iterable[NearMiss]) -> list[list[NearMiss]]:
    """Groups of the misses that one statement declined, or that differ only in names, as in repeated layers."""
    groups = defaultdict(list)
    for miss in misses:
        groups[miss.operator, miss.nearness, miss.location or re.sub(r"\d+", "", miss.reason)].append(miss)
    return list(groups.values())


class _Place(NamedTuple):
    """A node by its names, which outlast the run. A replacement takes them over, and with them the entry."""

    label: str
    identity: Hashable


@dataclass
class _Attempt:
    """The engine is trying its rules at a node that this rule's pattern matches."""

    rule: Rule
    matches: list[dict[str, str]]  # the facts of each way to match that the function has yet to decline
    is_telling: bool  # whether the pattern has several operators
    needs_met: int = 0


class Observer:
    """A watcher for `optimize`. Call `close_visit` after the run.

    With `is_brief` it is much faster, as it keeps neither trivial misses nor the facts of a mere match.
    """

    def __init__(
        self, rules: Sequence[Rule], report: Report, wanted: str | None = None, is_brief: bool = False
    ) -> None:
        self.rules, self.report, self.wanted, self.is_brief = rules, report, wanted, is_brief
        self._entries: dict[str, dict[_Place, NearMiss]] = defaultdict(dict)  # by rule
        self._nodes: dict[_Place, Node] = {}  # the last that stood there
        self._place = _Place("", None)
        self._attempts: dict[str, _Attempt] = {}
        self._running: _Attempt | None = None
        self._hits_before: Counter[str] = Counter()
        self._outer_profiler: Any = None
        self._candidates = functools.cache(self._starting_at)

    def __call__(self, node: Node, rule: Rule | None, event: object) -> None:
        if rule is None:
            self.close_visit()
            self._open_visit(node)
        elif isinstance(event, Declined) and rule.name in self._attempts:
            self._note_refusal(self._attempts[rule.name], event)

    def entries(self, rule: Rule) -> list[NearMiss]:
        """Those that matter first, and then the nearest."""
        entries = []
        for place, entry in self._entries[rule.name].items():
            node = self._nodes[place]
            is_gone = not entry.fired and (node.graph is None or split_key(node.op)[1] != entry.operator)
            entries.append(dataclasses.replace(entry, is_trivial=True) if is_gone else entry)
        return sorted(entries, key=lambda entry: (not entry.is_trivial, entry.nearness), reverse=True)

    def _open_visit(self, node: Node) -> None:
        if self.wanted is not None and self.wanted not in (node.label, *(x.name for x in node.outputs)):
            return
        self._place = _Place(node.label, node if node.label == "<new>" else node.out.name)
        self._nodes[self._place] = node
        for rule, variants in self._candidates(node.op):
            outcomes = [(variant, variant.outcome(node)) for variant in variants]
            if matches := [(v, outcome) for v, outcome in outcomes if not isinstance(outcome, Miss)]:
                facts = [{} if self.is_brief else facts_in_words(v.bound(found)) for v, found in matches]
                self._attempts[rule.name] = _Attempt(rule, facts, any(len(v.steps) > 1 for v, _ in matches))
            elif misses := [(variant, miss) for variant, miss in outcomes if isinstance(miss, Miss)]:
                variant, miss = max(misses, key=lambda pair: pair[1].progress)
                is_trivial = not 1 < min(len(variant.steps), TELLING_OPERATORS) <= miss.progress
                if not (self.is_brief and is_trivial):
                    shown = facts_in_words(variant.bound(miss))
                    self._note(rule, str(miss), (MISMATCHED, miss.progress), shown, is_trivial=is_trivial)
        if self._attempts:
            self._hits_before, self._outer_profiler = self.report.hits.copy(), sys.getprofile()
            sys.setprofile(self._count_needs)  # which keeps `need` itself free of bookkeeping

    def _starting_at(self, op: str) -> list[tuple[Rule, list[Variant]]]:
        pairs = (
            (r, [v for v in r.variants if self.wanted or v.ops is None or op in v.ops]) for r in self.rules
        )
        return [(rule, variants) for rule, variants in pairs if variants]

    def _count_needs(self, frame: FrameType, event: str, argument: object) -> None:
        if event != "call":
            return
        if frame.f_code is need.__code__:
            if self._running is not None:
                self._running.needs_met += bool(frame.f_locals["condition"])
            return
        for attempt in self._attempts.values():
            if frame.f_code is getattr(attempt.rule.function, "__code__", None):
                self._running, attempt.needs_met = attempt, 0

    def close_visit(self) -> None:
        attempts, self._attempts, self._running = self._attempts, {}, None
        if not attempts:
            return
        sys.setprofile(self._outer_profiler)
        rewrites = list(self.report.hits - self._hits_before)
        for attempt in attempts.values():
            rule, matches = attempt.rule, attempt.matches
            if rule.name in rewrites:
                self._note(rule, "the rule fired", (FIRED, 0), matches[0] if matches else {})
            elif matches:
                if self._nodes[self._place].graph is None and rewrites:
                    cause = f"{' or '.join(rewrites)} replaced the node first"
                elif rule.phase in (Phase.FUSE, Phase.POLISH):
                    cause = f"the rule is skipped, or the graph changed ahead of phase {rule.phase.name}"
                else:
                    cause = "the rule is skipped, or the run stopped first"
                reason = f"the pattern matches, but {cause}"
                self._note(rule, reason, (UNTRIED, 0), matches[0], is_trivial=not attempt.is_telling)

    def _note_refusal(self, attempt: _Attempt, refusal: Declined) -> None:
        facts = attempt.matches.pop(0) if attempt.matches else {}
        is_shallow = not attempt.is_telling and attempt.needs_met < TELLING_NEEDS
        if self.is_brief and is_shallow:
            return
        reason, *concerned = refusal.args or ["the rule declined"]
        if concerned:
            reason = f"{reason} ({', '.join(map(str, concerned))})"
        frames = list(traceback.walk_tb(refusal.__traceback__))
        stage, location = DECLINED, None
        if own := [(frame, line) for frame, line in frames if not _is_ours(frame)]:
            frame, line = own[-1]
            path = frame.f_code.co_filename
            location = f"{path}:{line}: {linecache.getline(path, line).strip()}".removesuffix(": ")
            at_hand = facts_in_words(
                frame.f_locals
            )  # a helper's own names come first, since its statement uses them
            facts = at_hand | {name: text for name, text in facts.items() if name not in at_hand}
        elif any(frame.f_code.co_name == "commit" for frame, _ in frames):
            stage = REFUSED
        nearness, is_trivial = (stage, attempt.needs_met), is_shallow and stage == DECLINED
        self._note(attempt.rule, str(reason), nearness, facts, location, is_trivial)

    def _note(
        self,
        rule: Rule,
        reason: str,
        nearness: tuple[int, int],
        facts: dict[str, str],
        location: str | None = None,
        is_trivial: bool = False,
    ) -> None:
        entries, place = self._entries[rule.name], self._place
        if place not in entries or entries[place].nearness <= nearness:
            shown, operator = dict(list(facts.items())[:MAX_FACTS]), split_key(self._nodes[place].op)[1]
            fired = nearness[0] == FIRED
            entries[place] = NearMiss(
                place.label, reason, operator, shown, location, fired, nearness, is_trivial
            )


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("rewriter.")
