"""`explain`: where a rule fired, where it came close, and why it did not fire there."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .api import optimize
from .engine import Report
from .errors import OptionError, suggest
from .explaining.near_misses import FIRED, NearMiss, Observer
from .graph.functions import all_nodes
from .interop import AnyModel, to_bundle
from .patterns import Rule
from .plugins import select_rules
from .plugins.selection import as_list

NODES_NAMED = 3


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
    observer = Observer([target], report, node)
    try:
        optimize(bundle, report=report, watcher=observer, **options)
    finally:
        observer.close_visit()
    entries = observer.entries(target)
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
