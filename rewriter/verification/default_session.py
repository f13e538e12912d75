"""Checks a result under onnxruntime's own optimizations, which is how most people will run it."""

from __future__ import annotations

from collections.abc import Sequence

from ..running.comparison import beyond_tolerance, differences, worst
from ..running.runtime import Feed, Outputs, RunError, Staged
from ..running.trials import Trial

GROSS_ERROR = 0.1  # onnxruntime's own fusions may quantize, so that less says nothing about the model


def objection(
    original: Staged, trials: Sequence[Trial], other: Staged, feeds: Sequence[Feed], plain: Sequence[Outputs]
) -> str:
    """What goes wrong with `other` alone. `plain` has its outputs as written, if they are to be compared."""
    try:
        optimized = other.run(feeds, optimizing=True)
    except RunError as error:
        is_alone = _run(original, trials) is not None
        return f"a default session of onnxruntime runs only the original: {error}" if is_alone else ""
    for expected, actual in zip(plain, optimized):
        name, difference = worst(differences(expected, actual))
        if difference.error > GROSS_ERROR and _is_steady(original, trials):
            return f"a default session of onnxruntime changes only the result: {difference.description} in {name!r}."
    return ""


def _run(original: Staged, trials: Sequence[Trial]) -> list[Outputs] | None:
    try:
        return original.run([trial.feed for trial in trials], optimizing=True)
    except RunError:
        return None


def _is_steady(original: Staged, trials: Sequence[Trial]) -> bool:
    optimized = _run(original, trials)
    return optimized is not None and not any(
        beyond_tolerance(differences(trial.outputs, actual)) for trial, actual in zip(trials, optimized)
    )
