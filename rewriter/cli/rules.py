"""`rewriter rules`."""

from __future__ import annotations

import click

from . import options
from .failures import reported
from .terminal import say, say_json, say_wrapped


@click.command()
@click.argument("names", metavar="[RULE_OR_GROUP]...", nargs=-1)
@options.plugins
@options.as_json
@reported()
def rules(names: tuple[str, ...], plugins: tuple[str, ...], as_json: bool) -> None:
    """List the rules, or show some with their patterns."""
    from rewriter.engine.steps import STEPS
    from rewriter.plugins import select_rules
    from rewriter.plugins.selection import STEP_GROUP

    settings = select_rules(plugins=plugins, only=names or None)
    chosen = [*settings.custom, *settings.built_in]
    if as_json:
        fields = ("name", "group", "summary", "patterns", "location")
        say_json([{field: getattr(rule, field) for field in fields} for rule in chosen])
        return
    for group in dict.fromkeys(rule.group for rule in chosen):
        say(group)
        for rule in (rule for rule in chosen if rule.group == group):
            say_wrapped(f"{rule.name}: {rule.summary}" if rule.summary else rule.name, indent="  ")
            if names:
                say(*(f"      {' '.join(line.split())}" for line in (*rule.patterns, rule.location)))
    if steps := [step for step in STEPS if step not in settings.skipped_steps]:
        say(STEP_GROUP, *(f"  {step}" for step in steps))
