"""`rewriter verify`."""

from __future__ import annotations

import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import options
from .failures import EXIT_CODES, reported
from .terminal import progress, say, say_json, say_table, say_wrapped

if TYPE_CHECKING:
    from rewriter import Verification

MAX_OUTPUTS = 6  # the JSON has all


@click.command()
@click.argument("original", type=options.FILE)
@click.argument("optimized", type=options.FILE)
@options.verification
@click.option(
    "--max-error",
    type=click.FloatRange(0),
    metavar="SHARE",
    help="For a narrowed model: the relative error that each float output may have.",
)
@options.sizes
@options.as_json
@options.quiet
@reported()
def verify(original: Path, optimized: Path, as_json: bool, quiet: bool, **flags: Any) -> None:
    """Compare two models' outputs in onnxruntime."""
    import rewriter

    with progress(lambda: "Verifying", not quiet):
        verification = rewriter.verify(original, optimized, **flags)
    if as_json:
        say_json(dataclasses.asdict(verification))
    elif not verification:
        say(verification, error=True)
        _say_accuracy(verification)
    elif not quiet:
        say_verification(verification)
    sys.exit(EXIT_CODES[verification.status])


def say_verification(verification: Verification) -> None:
    say_wrapped(verification)
    for line in (*verification.runs, *verification.notes):
        say_wrapped(line, indent="  ")
    _say_accuracy(verification)


def _say_accuracy(verification: Verification) -> None:
    """The first output, and of the others those with the largest error."""
    if not any(figures.error for figures in verification.accuracy.values()):
        return
    first, *others = verification.accuracy.items()
    others.sort(key=lambda entry: -entry[1].error)
    rows = [
        (
            name,
            f"{its.error:.1e}",
            f"{its.cosine:.6f}",
            "" if its.top_class is None else f"{its.top_class:.1%}",
        )
        for name, its in [first, *others[: MAX_OUTPUTS - 1]]
    ]
    say_table(("Output, at its worst", "Relative error", "Cosine", "Same top class"), rows, numbers=True)
    if hidden := others[MAX_OUTPUTS - 1 :]:
        say(f"and {len(hidden)} more with no larger error. --json has all.")
