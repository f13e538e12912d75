"""`rewriter diff`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from . import options
from .failures import reported
from .job import size_on_disk
from .summary import SEE_ALL, say_counts
from .terminal import WIDTH, progress, say, say_json, say_wrapped

if TYPE_CHECKING:
    from rewriter.diffing import Difference

T = TypeVar("T")
MAX_ENTRIES = 12
MAX_TEXT = 200  # metadata may hold a whole vocabulary


@click.command()
@click.argument("first", metavar="A", type=options.FILE)
@click.argument("second", metavar="B", type=options.FILE)
@click.option("-v", "--verbose", is_flag=True, help="Show every difference and place.")
@options.as_json
@reported()
def diff(first: Path, second: Path, verbose: bool, as_json: bool) -> None:
    """Show what differs between two models."""
    from rewriter.diffing import difference
    from rewriter.files import read

    with progress(lambda: "Comparing"):
        a, b = read(first), read(second)
        found, sizes = difference(a, b), (size_on_disk(first, a), size_on_disk(second, b))
    if as_json:
        lists = {
            name: list(map(dataclasses.asdict, getattr(found, name))) for name in ("declarations", "changes")
        }
        say_json({"file_bytes_before": sizes[0], "file_bytes_after": sizes[1], **vars(found), **lists})
        return
    say_counts(("A", "B"), sizes, found.operators_before, found.operators_after, verbose)
    say("")
    _say_declarations(found, verbose)
    say("")
    _say_changes(found, verbose)


def _say_declarations(found: Difference, verbose: bool) -> None:
    if not found.declarations:
        say("The interface, the opsets and the metadata are the same.")
    for entry in _first_few(found.declarations, verbose):
        texts = ["none" if text is None else text or "empty" for text in (entry.before, entry.after)]
        before, after = (
            text if verbose or len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}..." for text in texts
        )
        line = f"{entry.subject}: {before} -> {after}"
        say(*([line] if len(line) <= WIDTH else [entry.subject, f"  - {before}", f"  + {after}"]))
    _say_rest(found.declarations, verbose)


def _say_changes(found: Difference, verbose: bool) -> None:
    if not found.changes:
        say("The graphs and their weights are the same.")
    for change in _first_few(found.changes, verbose):
        count = len(change.places)
        say(f"{count:,} places, such as {change.places[0]}" if count > 1 else f"At {change.places[0]}")
        for sign, text in (
            ("-", _listed(change.removed)),
            ("+", _listed(change.added)),
            ("~", change.altered),
        ):
            if text:
                say_wrapped(f"{sign} {text}", indent="  ")
        if verbose and count > 1:
            say(*(f"    also at {place}" for place in change.places[1:]))
    _say_rest(found.changes, verbose)


def _listed(operators: Mapping[str, int]) -> str:
    return ", ".join(name if count == 1 else f"{name}({count:,})" for name, count in operators.items())


def _first_few(entries: Sequence[T], verbose: bool) -> Sequence[T]:
    return entries if verbose else entries[:MAX_ENTRIES]


def _say_rest(entries: Sequence[object], verbose: bool) -> None:
    if hidden := len(entries) - len(_first_few(entries, verbose)):
        say(f"And {hidden:,} more ({SEE_ALL}).")
