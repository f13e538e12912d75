"""`rewriter explain`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import click

from . import options
from .failures import reported
from .terminal import progress, say, say_json


@click.command()
@click.argument("source", metavar="IN", type=options.FILE)
@click.option("--rule", metavar="NAME", required=True, help="The rule to explain.")
@click.option("--node", metavar="NAME", help="Look only at this node.")
@options.optimization
@options.as_json
@reported()
def explain(source: Path, rule: str, node: str | None, as_json: bool, **flags: Any) -> None:
    """Show where a rule nearly applied, and why it did not."""
    import rewriter
    from rewriter.files import read

    with progress(lambda: "Optimizing"):
        misses = rewriter.explain(read(source), rule, node, **options.given(flags))
    if as_json:
        say_json([dataclasses.asdict(miss) for miss in misses])
    else:
        say(*(line for miss in misses for line in str(miss).split("\n")))
