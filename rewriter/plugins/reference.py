"""Prints the reference of the built-in rules: `python -m rewriter.plugins.reference > docs/rules.md`."""

from __future__ import annotations

import inspect

from ..engine.steps import FOLD, INLINE, LIFT, MERGE
from ..patterns import Phase, Rule
from .selection import STEP_GROUP, built_in_rules

_INTRODUCTION = """\
# Rules

<!-- Generated from the rules' own text by `python -m rewriter.plugins.reference > docs/rules.md`. -->

There are {count} built-in rules. `skip` and `only` take a rule's name, or a heading of this page as a group.
[Writing rules](writing-rules.md) explains the patterns and the phases.
"""
_STEPS = {
    FOLD: "Computes the nodes whose results are constant, unless the stored tensors would grow.",
    MERGE: "Keeps one of several deterministic nodes that have the same operands and attributes.",
    INLINE: "Replaces an If that can go only one way by that branch.",
    LIFT: "Computes each integer that is known in terms of dims once, from the earliest values with those dims.",
}


def rule_reference() -> str:
    groups: dict[str, list[Rule]] = {}
    for rule in built_in_rules():
        groups.setdefault(rule.group, []).append(rule)
    lines = [_INTRODUCTION.format(count=len(built_in_rules()))]
    lines += [f"## {STEP_GROUP}", "", "| Step | What it does |", "|---|---|"]
    lines += [f"| `{step}` | {text} |" for step, text in _STEPS.items()]
    for group, rules in sorted(groups.items()):
        about = inspect.getdoc(inspect.getmodule(rules[0].function)) or ""
        lines += ["", f"## {group}", "", _first_paragraph(about), ""]
        lines += ["| Rule | Pattern | Phase | What it does |", "|---|---|---|---|", *map(_row, rules)]
    return "\n".join(lines) + "\n"


def _row(rule: Rule) -> str:
    patterns = "<br>".join(f"`{' '.join(pattern.split())}`" for pattern in rule.patterns)
    phase = Phase.SIMPLIFY if rule.phase is None else rule.phase
    cells = [
        f"`{rule.name}`",
        patterns,
        phase.name.lower() + ", on request" * rule.on_request,
        _first_paragraph(inspect.getdoc(rule.function) or ""),
    ]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _first_paragraph(text: str) -> str:
    return " ".join(text.partition("\n\n")[0].split())


if __name__ == "__main__":
    print(rule_reference(), end="")
