"""`explain`: where a rule fired, where it came close, and why it did not fire there."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from .api import optimize
from .dims import Dim
from .engine import Report
from .errors import OptionError, suggest
from .graph.functions import all_nodes
from .graph.nodes import Declined, Node, Value
from .interop import AnyModel, to_bundle
from .operators import DIMS, split_key
from .patterns import Phase, Rule, need
from .patterns.matcher import Miss
from .plugins import select_rules
from .plugins.selection import as_list

MAX_FACTS = 12
NODES_NAMED = 3
# How far a rule got at a node. Within a stage, the steps of the pattern or the needs that were met count.
MISMATCHED, UNTRIED, DECLINED, REFUSED, FIRED = range(5)
_PLAIN = (Node, Dim, int, float)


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

    def __str__(self) -> str:
        subject = "" if self.node is None else f"{self.operator} node {self.node!r}: ".lstrip()
        details = [f"at {self.location}"] if self.location else []
        details += [f"{name}: {text}" for name, text in self.facts.items()]
        return "\n    ".join([subject + self.reason, *details])


def explain(model: AnyModel, rule: object, node: str | None = None, **options: Any) -> list[NearMiss]:
    """Optimize a copy of the model, and tell for each node what came of the rule there, nearest miss first.

    If the rule fired, the first entry says where. `rule` is a name, or a rule as in `optimize(rules=[...])`.
    `node` is the name of a node or of one of its results. Other options go to `optimize`.
    """
    options |= {key: as_list(options[key]) for key in ("rules", "plugins") if key in options}
    if not isinstance(rule, str):
        options["rules"] = [rule, *options.get("rules", ())]
    target = _find_rule(rule, options)
    bundle = to_bundle(model)
    report = options.pop("report", None) or Report()
    observer = _Observer(target, node, report)
    try:
        optimize(bundle, report=report, watcher=observer, **options)
    finally:
        observer.close_visit()
    entries = sorted(observer.entries.values(), key=lambda entry: entry.nearness, reverse=True)
    if node is not None and not entries:
        bodies = (
            *bundle.proto.graph.node,
            *(n for function in bundle.proto.functions for n in function.node),
        )
        names = {name for proto in all_nodes(bodies) for name in (proto.name, *proto.output) if name}
        if node not in names:
            raise OptionError(f"The model has no node or result {node!r}. {suggest(node, names)}")
        return [NearMiss(node, "it was unused, folded, merged or planned as dims before any rule saw it")]
    if not entries:
        return [
            NearMiss(None, f"no node has the operator at which this starts: {' or '.join(target.patterns)}")
        ]
    fired = [entry for entry in entries if entry.fired]
    return entries if len(fired) < 2 else [_summary(fired), *entries[len(fired) :]]


def _find_rule(rule: object, options: Mapping[str, Any]) -> Rule:
    settings = select_rules(options.get("rules", ()), options.get("plugins", ()))
    by_name = {each.name: each for each in (*settings.custom, *settings.built_in)}
    names = [rule] if isinstance(rule, str) else [each.name for each in select_rules([rule]).custom]
    if len(names) != 1:
        raise OptionError(f"explain takes one rule. Pass these as `rules`, and name one: {', '.join(names)}.")
    if names[0] not in by_name:
        members = [name for name, each in by_name.items() if each.group == names[0]]
        hint = f"That group has {', '.join(members)}." if members else suggest(names[0], by_name)
        raise OptionError(f"There is no rule {names[0]!r}. {hint}")
    return by_name[names[0]]


def _summary(fired: list[NearMiss]) -> NearMiss:
    listed = ", ".join(repr(entry.node) for entry in fired[:NODES_NAMED])
    more = ", ..." if len(fired) > NODES_NAMED else ""
    return NearMiss(
        None, f"the rule fired at {len(fired)} nodes: {listed}{more}", fired=True, nearness=(FIRED, 0)
    )


class _Place(NamedTuple):
    """A node by its names, which outlast the run. A replacement takes them over, and with them the entry."""

    label: str
    operator: str
    identity: Hashable


@dataclass
class _Visit:
    """The engine is trying its rules at a node that the pattern matches."""

    node: Node
    place: _Place
    matches: list[dict[str, str]]  # the facts of each way to match that the function has yet to decline
    hits_before: Counter[str]
    outer_profiler: Any
    needs_met: int = 0


class _Observer:
    """Watches a run, and keeps for each node the nearest that the rule came."""

    def __init__(self, rule: Rule, wanted: str | None, report: Report) -> None:
        self.rule, self.wanted, self.report = rule, wanted, report
        self.entries: dict[object, NearMiss] = {}
        self._visit: _Visit | None = None

    def __call__(self, node: Node, rule: Rule | None, refusal: object) -> None:
        if rule is None:
            self.close_visit()
            self._open_visit(node)
        elif isinstance(refusal, Declined) and rule.name == self.rule.name and self._visit is not None:
            self._note_refusal(self._visit, refusal)

    def _open_visit(self, node: Node) -> None:
        if self.wanted is None:
            variants = [v for v in self.rule.variants if v.ops is None or node.op in v.ops]
        elif self.wanted == node.label or any(value.name == self.wanted for value in node.outputs):
            variants = self.rule.variants
        else:
            return
        place = _Place(node.label, split_key(node.op)[1], node if node.label == "<new>" else node.out.name)
        outcomes = [(variant, variant.outcome(node)) for variant in variants]
        if matches := [_facts(v.bound(outcome)) for v, outcome in outcomes if not isinstance(outcome, Miss)]:
            self._visit = _Visit(node, place, matches, self.report.hits.copy(), sys.getprofile())
            sys.setprofile(self._count_needs)  # which keeps `need` itself free of bookkeeping
        elif misses := [(variant, miss) for variant, miss in outcomes if isinstance(miss, Miss)]:
            variant, miss = max(misses, key=lambda pair: pair[1].progress)
            self._note(place, str(miss), (MISMATCHED, miss.progress), _facts(variant.bound(miss)))

    def _count_needs(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "call" and self._visit is not None:
            if frame.f_code is need.__code__:
                self._visit.needs_met += bool(frame.f_locals["condition"])
            elif frame.f_code is getattr(self.rule.function, "__code__", None):
                self._visit.needs_met = 0

    def close_visit(self) -> None:
        visit, self._visit = self._visit, None
        if visit is None:
            return
        sys.setprofile(visit.outer_profiler)
        rewrites = list(self.report.hits - visit.hits_before)
        if self.rule.name in rewrites:
            self._note(visit.place, "the rule fired", (FIRED, 0), visit.matches[0])
        elif visit.matches:
            if visit.node.graph is None and rewrites:
                cause = f"{' or '.join(rewrites)} replaced the node first"
            elif self.rule.phase in (Phase.FUSE, Phase.POLISH):
                cause = f"the rule is skipped, or the graph changed ahead of phase {self.rule.phase.name}"
            else:
                cause = "the rule is skipped, or the run stopped first"
            self._note(visit.place, f"the pattern matches, but {cause}", (UNTRIED, 0), visit.matches[0])

    def _note_refusal(self, visit: _Visit, refusal: Declined) -> None:
        facts = visit.matches.pop(0) if visit.matches else {}
        reason, *concerned = refusal.args or ["the rule declined"]
        if concerned:
            reason = f"{reason} ({', '.join(map(str, concerned))})"
        frames = list(traceback.walk_tb(refusal.__traceback__))
        own = [(frame, line) for frame, line in frames if not _is_ours(frame)]
        if not own:
            stage = REFUSED if any(frame.f_code.co_name == "commit" for frame, _ in frames) else DECLINED
            self._note(visit.place, str(reason), (stage, visit.needs_met), facts)
            return
        frame, line = own[-1]
        path = frame.f_code.co_filename
        location = f"{path}:{line}: {linecache.getline(path, line).strip()}".removesuffix(": ")
        at_hand = _facts(frame.f_locals)  # a helper's own names come first, since its statement uses them
        facts = at_hand | {name: text for name, text in facts.items() if name not in at_hand}
        self._note(visit.place, str(reason), (DECLINED, visit.needs_met), facts, location)

    def _note(
        self,
        place: _Place,
        reason: str,
        nearness: tuple[int, int],
        facts: dict[str, str],
        location: str | None = None,
    ) -> None:
        key = (place.label, place.identity)
        if key not in self.entries or self.entries[key].nearness <= nearness:
            shown, fired = dict(list(facts.items())[:MAX_FACTS]), nearness[0] == FIRED
            self.entries[key] = NearMiss(
                place.label, reason, place.operator, shown, location, fired, nearness
            )


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("rewriter.")


def _facts(variables: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: text for variable, content in variables.items() for name, text in _describe(variable, content)
    }


def _origin(value: Value) -> str:
    if value.is_constant:
        return "constant"
    if value.op == DIMS:
        return "computed from dims"
    source = f"input {value.name!r}" if value.node is None else f"from {value.node}"
    return f"{source}, {len({user for user, _ in value.uses})} users" if value.is_shared else source


def _describe(name: str, content: object) -> Iterator[tuple[str, str]]:
    """Values, nodes, numbers and shapes. A rule's other variables are left out."""
    if isinstance(content, Value):
        yield name, f"{content.facts} ({_origin(content)})"
    elif isinstance(content, list | tuple) and any(isinstance(item, Value) for item in content):
        for label, item in zip(getattr(content, "_fields", None) or range(MAX_FACTS), content):
            yield from _describe(f"{name}.{label}" if isinstance(label, str) else f"{name}[{label}]", item)
    elif isinstance(content, _PLAIN):
        yield name, str(content)
    elif isinstance(content, list | tuple) and all(isinstance(item, _PLAIN) for item in content):
        yield name, f"[{', '.join(map(str, content[:MAX_FACTS]))}{', ...' * (len(content) > MAX_FACTS)}]"
