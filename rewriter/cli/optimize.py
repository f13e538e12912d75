"""`rewriter optimize`."""

from __future__ import annotations

import dataclasses
import os
import sys
from pathlib import Path
from typing import Any

import click

from . import options
from .failures import exit_code, reported
from .folder import optimize_folder, say_folder
from .job import Job, Outcome
from .summary import say_summary
from .terminal import say, say_json


@click.command()
@click.argument("source", metavar="IN", type=options.FILE)
@click.option("-o", "--output", "destination", required=True, metavar="OUT", help="It may be IN.")
@options.optimization
@click.option(
    "--external-data/--no-external-data", default=None, help="Where weights go. By default as in IN."
)
@click.option("--verify", is_flag=True, help="Compare in onnxruntime, and write only if the outputs agree.")
@options.verification
@click.option("--report", "page", metavar="FILE.html", type=options.FILE, help="Write a page about the run.")
@click.option("-v", "--verbose", is_flag=True, help="Show every operator and rule.")
@options.as_json
@options.quiet
@reported()
def optimize(
    source: Path,
    destination: str,
    external_data: bool | None,
    verify: bool,
    feeds: tuple[Path, ...],
    tolerance: float | None,
    page: Path | None,
    verbose: bool,
    as_json: bool,
    quiet: bool,
    **flags: Any,
) -> None:
    """Simplify a model, or a folder's models."""
    output = Path(destination)  # which drops a final slash
    if destination.endswith(("/", os.sep)) and os.path.isfile(source):
        raise click.UsageError(f"{destination} names a folder. Name a file, such as {output / source.name}.")
    verifies = verify or bool(feeds) or tolerance is not None
    job = Job(
        external_data, {"feeds": feeds, "tolerance": tolerance} if verifies else None, bool(page), quiet
    )
    if page:
        _check_page(page, source, output)
    code = 0
    if os.path.isdir(source):
        if feeds or flags["inputs"] or flags["outputs"]:
            raise click.UsageError("--inputs, --outputs and --feed are about one model, not a folder.")
        folder = optimize_folder(job, source, output, options.given(flags))
        outcomes, code = {str(name): outcome for name, outcome in folder.outcomes.items()}, folder.exit_code
        say_folder(folder, output, verbose, as_json, quiet)
    else:
        outcomes = {source.name: (outcome := _optimize_file(job, source, output, flags, as_json))}
        if as_json:
            say_json(outcome.to_dict())
        elif not quiet:
            say_summary(outcome, verbose)
        elif outcome.warnings:
            say(*(f"Warning: {text}" for text in outcome.warnings), error=True)
    if page:
        _write_page(page, outcomes)
        if not (quiet or as_json):
            say(f"Wrote {page}")
    if code:
        sys.exit(code)


def _optimize_file(job: Job, source: Path, output: Path, flags: dict[str, Any], as_json: bool) -> Outcome:
    from rewriter import VerificationError

    try:
        return job.run(source, output, options.given(flags))
    except VerificationError as error:
        if as_json:
            say_json({"files": [], "verification": dataclasses.asdict(error.verification)})
        say(*str(error).split("\n"), "Nothing was written.", error=True)
        sys.exit(exit_code(error))


def _check_page(page: Path, source: Path, output: Path) -> None:
    """Ahead of the work. The suffix keeps a slip of the hand from overwriting a model."""
    if page.suffix.lower() not in (".html", ".htm") or os.path.isdir(page) or page in (source, output):
        raise click.BadParameter("give it a file of its own, such as report.html.", param_hint="--report")
    if not os.path.isdir(page.parent) and not (page.parent == output and os.path.isdir(source)):
        raise click.BadParameter(f"the folder {page.parent} does not exist.", param_hint="--report")


def _write_page(page: Path, outcomes: dict[str, Outcome]) -> None:
    from rewriter.reporting import Section, write_page

    sections = [
        Section(
            name, o.recorder, (o.file_bytes_before, o.file_bytes_after), o.verification, o.warnings, o.hints
        )
        for name, o in outcomes.items()
        if o.recorder is not None
    ]
    write_page(sections, page)
