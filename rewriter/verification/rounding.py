"""Tells rounding from a fault where a model magnifies rounding, as a quantized or a chaotic one does.

The original itself must move that far under noise in the last place. A fault could hide in so much noise, so
each step between the values that the models share must be within rounding too.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..running.comparison import Difference, beyond_tolerance, compare, compare_by_element, worst
from ..running.runtime import Feed, RunError, Staged
from .noise import beyond_noise
from .result import Status
from .steps import compare_steps

MAX_NOISE = 0.1  # beyond it, a fault could hide in the noise of one step


def judge_rounding(
    original: Staged, other: Staged, feed: Feed, floats: Mapping[str, int], found: Mapping[str, Difference]
) -> tuple[Status, str]:
    """`found` has the outputs that are off by more than their tolerance, and `floats` is for the noise."""
    try:
        steps = compare_steps(original, other, feed, floats)
        suspects = beyond_tolerance(steps.differences)
        finite = {
            name: difference for name, difference in suspects.items() if not math.isinf(difference.error)
        }
        faults = suspects.keys() - finite.keys()
        if finite:
            faults |= beyond_noise(steps.pieces, floats, steps.feed, finite, compare_by_element).keys()
        if first := next((name for name in suspects if name in faults), None):
            return "different", f"it starts at {first!r}, with {suspects[first].description}"
        name, largest = worst(steps.differences)
        in_steps = f", and no step is off by more than {largest.error:.2g}"
    except RunError:  # the models use one name for unlike values, so the whole is one step
        (name, largest), in_steps = worst(found), ""
    try:
        if unexplained := beyond_noise(original, floats, feed, found, compare):
            name, noise = min(unexplained.items())
            return "different", f"noise in the last place moves the original's {name!r} by only {noise:.2g}"
    except RunError as error:
        return "unchecked", f"the original does not run with noise added: {error}"
    if largest.error > MAX_NOISE:
        return "unchecked", f"rounding alone moves {name!r} about as far, so a fault could hide"
    return "equal", f"noise moves the original as far{in_steps}"
