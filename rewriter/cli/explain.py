"""`rewriter explain`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import click

from . import options
from .failures import reported
from .terminal import progress, say, say_json

MAX_TRIVIAL = 3


@click.command()
@click.argument("source", metavar="IN", type=options.FILE)
@click.option("--rule", metavar="NAME", required=True, help="The rule to explain.")
@click.option("--node", metavar="NAME", help="Look only at this node.")
@options.optimization
@click.option("-v", "--verbose", is_flag=True, help="Show every node.")
@options.as_json
@reported()
def explain(source: Path, rule: str, node: str | None, verbose: bool, as_json: bool, **flags: Any) -> None:
    """Show where a rule nearly applied, and why it did not."""
    import rewriter
    from rewriter.explaining.near_misses import alike
    from rewriter.files import read

    with progress(lambda: "Optimizing"):
        misses = rewriter.explain(read(source), rule, node, **options.given(flags))
    if as_json:
        say_json([dataclasses.asdict(miss) for miss in misses])
        return
    groups = [[miss] for miss in misses] if verbose else alike(misses)
    shown = (
        groups if verbose else [group for group in groups if not group[0].is_trivial] or groups[:MAX_TRIVIAL]
    )
    for first, *others in shown:
        say(*str(first).split("\n"))
        if others:
            say(f"    and likewise at {len(others):,} more")
    if hidden := len(misses) - sum(map(len, shown)):
        say(f"Little speaks for the rule at {hidden:,} more.")
    if len(shown) < len(misses):
        say("--verbose shows every node.")
