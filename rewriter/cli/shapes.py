"""`rewriter shapes`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import options
from .failures import reported
from .terminal import progress, say, say_json, say_wrapped

if TYPE_CHECKING:
    from rewriter.tracker.overview import Overview


@click.command()
@click.argument("source", metavar="IN", type=options.FILE)
@click.option("-o", "--output", metavar="OUT", type=options.FILE, help="Save the model with its shapes.")
@options.sizes
@options.plugins
@click.option("--brief", is_flag=True, help="Show only where shapes become unknown.")
@options.as_json
@options.quiet
@reported()
def shapes(
    source: Path,
    output: Path | None,
    plugins: tuple[str, ...],
    brief: bool,
    as_json: bool,
    quiet: bool,
    **sizes: Any,
) -> None:
    """Show the symbolic shape of every value."""
    from rewriter.api import infer_shapes, prepare
    from rewriter.engine.run import collector_paused, track
    from rewriter.files import read, write
    from rewriter.graph.reader import read_model
    from rewriter.plugins import select_rules
    from rewriter.tracker.overview import overview_of

    with progress(lambda: "Deriving shapes", not quiet), collector_paused():
        bundle = read(source)
        prepared, settings = prepare(bundle, select_rules(plugins=plugins), **sizes)
        overview = overview_of(track(read_model(prepared), settings))
        if output:
            write(infer_shapes(bundle, plugins=plugins, **sizes), output)
    if as_json:
        say_json({"resolved": overview.resolved, **dataclasses.asdict(overview)})
    elif not quiet:
        _say_overview(overview, brief)


def _say_overview(overview: Overview, brief: bool) -> None:
    if not brief:  # one line for each value, however long, for grep's sake
        say(
            *(f"{'  ' * row.depth}{row.op or 'input':<18} {row.name}: {row.text}" for row in overview.rows),
            "",
        )
    say(f"{overview.resolved:,} of {len(overview.rows):,} values have a shape in terms of the inputs' dims.")
    for loss in overview.losses:
        dims = f" New dims: {', '.join(loss.new_dims)}." if loss.new_dims else ""
        say_wrapped(f"Unknown from the {loss.op} node {loss.node!r} on: {loss.reason}.{dims}")
