"""`rewriter optimize`."""

from __future__ import annotations

import dataclasses
import sys
import warnings
from pathlib import Path
from typing import Any

import click

from . import options
from .failures import EXIT_CODES, reported
from .summary import file_bytes, hints, say_summary
from .terminal import progress, say, say_json


@click.command()
@click.argument("source", metavar="IN", type=options.FILE)
@click.option("-o", "--output", required=True, metavar="OUT", type=options.FILE, help="It may be IN.")
@options.optimization
@click.option(
    "--external-data/--no-external-data", default=None, help="Where weights go. By default as in IN."
)
@click.option("--verify", is_flag=True, help="Compare in onnxruntime, and write only if the outputs agree.")
@options.verification
@options.as_json
@options.quiet
@reported()
def optimize(
    source: Path,
    output: Path,
    external_data: bool | None,
    verify: bool,
    feeds: tuple[Path, ...],
    tolerance: float | None,
    as_json: bool,
    quiet: bool,
    **flags: Any,
) -> None:
    """Simplify a model."""
    import rewriter
    from rewriter.files import read, write
    from rewriter.files.reading import data_paths

    verify = verify or bool(feeds) or tolerance is not None
    report, verification = rewriter.Report(), None
    settings = {**options.given(flags), "report": report}
    with progress(lambda: "Reading", not quiet):
        bundle = read(source)
    bytes_before = file_bytes([source, *(data_paths(source) if bundle.external else ())])

    def stage() -> str:
        return "Verifying" if verify and report.total_seconds else f"Optimizing: {report.rewrites:,} rewrites"

    try:
        with progress(stage, not quiet), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            if verify:
                result, verification = rewriter.optimize_and_verify(
                    bundle, feeds=feeds, tolerance=tolerance, **settings
                )
            else:
                result = rewriter.optimize(bundle, **settings)
    except rewriter.VerificationError as error:
        if as_json:
            say_json({"files": [], "verification": dataclasses.asdict(error.verification)})
        say(*str(error).split("\n"), "Nothing was written.", error=True)
        sys.exit(EXIT_CODES[error.verification.status])
    with progress(lambda: "Saving", not quiet):
        written = write(result, output, external_data)
    outcome = {
        "files": written,
        "file_bytes_before": bytes_before,
        "file_bytes_after": file_bytes(written),
        "warnings": list(dict.fromkeys(str(warning.message) for warning in caught)),
        "hints": hints(result, report),
    }
    if as_json:
        say_json(
            {**report.to_dict(), **outcome, "verification": verification and dataclasses.asdict(verification)}
        )
    elif not quiet:
        say_summary(report, outcome, verification)
    elif caught:
        say(*(f"Warning: {warning.message}" for warning in caught), error=True)
