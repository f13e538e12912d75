"""`rewriter verify`."""

from __future__ import annotations

import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import options
from .failures import EXIT_CODES, reported
from .terminal import progress, say, say_json, say_wrapped

if TYPE_CHECKING:
    from rewriter import Verification


@click.command()
@click.argument("original", type=options.FILE)
@click.argument("optimized", type=options.FILE)
@options.verification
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
    elif not quiet:
        say_verification(verification)
    sys.exit(EXIT_CODES[verification.status])


def say_verification(verification: Verification) -> None:
    say_wrapped(verification)
    for line in (*verification.runs, *verification.notes):
        say_wrapped(line, indent="  ")
