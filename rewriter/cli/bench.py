"""`rewriter bench`."""

from __future__ import annotations

import dataclasses
import string
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import options
from .failures import EXIT_CODES, reported
from .terminal import progress, say, say_json, say_table, say_wrapped

if TYPE_CHECKING:
    from rewriter.timing import Race, Timing, Workload

LABELS = string.ascii_uppercase  # of the models, in tables
MAX_OPERATORS = 10  # the JSON has all


@click.command()
@click.argument("models", metavar="A [B ...]", nargs=-1, required=True, type=options.FILE)
@click.option(
    "--feed", "feeds", multiple=True, type=options.FILE, metavar="FILE.npz", help="Time these inputs."
)
@options.sizes
@click.option(
    "--threads", type=click.IntRange(1, 1024), metavar="N", help="By default as onnxruntime chooses."
)
@click.option(
    "--seconds", type=click.FloatRange(0), default=2.0, metavar="S", help="How long to time each model (2)."
)
@options.as_json
@reported()
def bench(models: tuple[Path, ...], threads: int | None, as_json: bool, **flags: Any) -> None:
    """Time models side by side in onnxruntime."""
    from rewriter.running.runtime import RunError
    from rewriter.timing import race

    if len(models) > len(LABELS):
        raise click.UsageError(f"At most {len(LABELS)} models are timed at once.")
    try:
        with progress(lambda: "Timing"):
            result = race(models, threads=threads or 0, **flags)
    except RunError as error:
        say(f"Error: {error}", error=True)
        sys.exit(EXIT_CODES["unchecked"])
    if as_json:
        say_json(dataclasses.asdict(result))
        return
    say(*(f"{label}: {path}" for label, path in zip(LABELS, models)))
    for workload in result.workloads:
        _say_latency(result, workload)
        say("")
        _say_operators(workload.timings)
    if result.workloads[0].sizes and not (flags["feeds"] or flags["dims"] or flags["input_shapes"]):
        say("", "Hint: these sizes are made up. --dim NAME=SIZE sets those that you serve.")


def _say_latency(result: Race, workload: Workload) -> None:
    sizes = ", ".join(f"{name}={size}" for name, size in workload.sizes.items()) or "Fixed shapes"
    threads = f"{result.threads} thread{'s' * (result.threads > 1)}" if result.threads else "default threads"
    say("")
    say_wrapped(f"{sizes}; {workload.rounds:,} rounds on the CPU, {threads}")
    rows = [
        (
            label,
            _milliseconds(timing.seconds.median),
            f"{_milliseconds(timing.seconds.low)} to {_milliseconds(timing.seconds.high)}",
            f"{timing.ratio.median:.2f} ({timing.ratio.low:.2f} to {timing.ratio.high:.2f})" * (label != "A"),
            _milliseconds(start),
        )
        for label, timing, start in zip(LABELS, workload.timings, result.start_seconds)
    ]
    say_table(
        ("", "Median ms", "80% of runs", "Against A" * (len(rows) > 1), "Session start ms"),
        rows,
        numbers=True,
    )


def _say_operators(timings: Sequence[Timing]) -> None:
    def cell(timing: Timing, operators: Sequence[str]) -> str:
        own = [timing.operators[name] for name in operators if name in timing.operators]
        seconds, calls = sum(each.seconds for each in own), sum(each.calls for each in own)
        return f"{_milliseconds(seconds)} ({calls:,})" if own else "-"

    entries = (entry for timing in timings for entry in timing.operators.items())
    names = list(dict.fromkeys(name for name, _ in sorted(entries, key=lambda entry: -entry[1].seconds)))
    groups = [(name, [name]) for name in names[:MAX_OPERATORS]]
    if others := names[MAX_OPERATORS:]:
        groups.append((f"{len(others)} more, in --json", others))
    rows = [(title, *(cell(timing, group) for timing in timings)) for title, group in groups]
    say_table(("Operator: ms (calls)", *LABELS[: len(timings)]), rows, numbers=True)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:#.3g}".rstrip(".")
