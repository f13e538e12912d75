"""`rewriter optimize` on a folder."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .failures import exit_code
from .job import Job, Outcome
from .summary import percent, say_summary
from .terminal import say, say_json, say_table, say_wrapped

if TYPE_CHECKING:
    from rewriter import RewriterError
    from rewriter.folders import Listing


@dataclasses.dataclass
class FolderOutcome:
    listing: Listing
    outcomes: dict[Path, Outcome] = dataclasses.field(default_factory=dict)
    failures: dict[Path, RewriterError] = dataclasses.field(default_factory=dict)

    @property
    def exit_code(self) -> int:
        return next(map(exit_code, self.failures.values()), 0)


def optimize_folder(job: Job, source: Path, output: Path, options: Mapping[str, Any]) -> FolderOutcome:
    """A model that fails is passed on as it is. What would fail for every model ends the run."""
    from rewriter import RewriterError, SaveError
    from rewriter.folders import list_folder, mirror, options_by_model

    listing = list_folder(source, without=output)
    result, chosen = FolderOutcome(listing), options_by_model(listing, options)
    with mirror(listing, output) as folder:
        for number, model in enumerate(listing.models, 1):
            title = f"{model} ({number} of {len(listing.models)}): "
            try:
                outcome = result.outcomes[model] = job.run(
                    source / model, folder.root / model, chosen[model], title
                )
                outcome.files = [output / model.parent / file.name for file in outcome.files]
            except SaveError:
                raise
            except RewriterError as error:
                result.failures[model] = error.with_traceback(None)  # which would keep the model in memory
        if not result.outcomes:
            _raise_all(result.failures)
        for model in result.failures:
            folder.keep(model)
    return result


def _raise_all(failures: Mapping[Path, RewriterError]) -> None:
    """One cause for all, such as a misspelt option, is told once."""
    first = next(iter(failures.values()))
    if len(failures) == 1 or len(set(map(str, failures.values()))) > 1:
        _say_failures(failures)
    else:
        say(*f"Error: {first}".split("\n"), error=True)
    say("No model was optimized.", error=True)
    raise SystemExit(exit_code(first))


def _say_failures(failures: Mapping[Path, RewriterError]) -> None:
    for model, error in failures.items():
        say(*f"Error in {model}: {error}".split("\n"), error=True)


def say_folder(folder: FolderOutcome, output: Path, verbose: bool, as_json: bool, quiet: bool) -> None:
    listing, outcomes = folder.listing, folder.outcomes
    warnings = [f"{path} is left out: {cause}." for path, cause in listing.skipped.items()]
    if as_json:
        models = {str(model): outcome.to_dict() for model, outcome in outcomes.items()}
        failures = {str(model): str(error) for model, error in folder.failures.items()}
        say_json(
            {"models": models, "failures": failures, "other_files": listing.others, "warnings": warnings}
        )
        return
    warnings += [f"{model}: {text}" for model, outcome in outcomes.items() for text in outcome.warnings]
    if not quiet:
        for model, outcome in outcomes.items() if verbose else ():
            say(model)
            say_summary(outcome, verbose)
            say("")
        _say_table(folder)
        for label, lines in (("Limit", lambda o: o.report.limits), ("Hint", lambda o: o.hints)):
            for line in dict.fromkeys(line for outcome in outcomes.values() for line in lines(outcome)):
                say_wrapped(f"{label}: {line}")
        if verified := [outcome for outcome in outcomes.values() if outcome.verification]:
            say(f"The outputs agree in all {len(verified)} optimized models.")
        say_wrapped(f"Wrote {output}. Files that are no models stay as they are ({len(listing.others)}).")
    for text in warnings:
        say(f"Warning: {text}", error=True)
    _say_failures(folder.failures)


def _say_table(folder: FolderOutcome) -> None:
    from rich.filesize import decimal

    def row(title: object, outcomes: list[Outcome]) -> tuple[object, ...]:
        nodes = [sum(getattr(o.report, name) for o in outcomes) for name in ("nodes_before", "nodes_after")]
        sizes = [
            sum(getattr(o, name) for o in outcomes) for name in ("file_bytes_before", "file_bytes_after")
        ]
        return title, *(f"{count:,}" for count in nodes), percent(*nodes), *map(decimal, sizes)

    rows = [
        row(model, [folder.outcomes[model]]) if model in folder.outcomes else (model, "", "", "failed")
        for model in folder.listing.models
    ]
    rows += [row("Total", list(folder.outcomes.values()))] if len(folder.outcomes) > 1 else []
    say_table(("Model", "Nodes", "After", "Change", "Size", "After"), rows, numbers=True)
    say("")
