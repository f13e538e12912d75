"""Finds few layers to leave wider, such that an error is met."""

from __future__ import annotations

import bisect
import functools
import heapq
from collections import Counter
from collections.abc import Callable, Sequence

from ..errors import OptionError

MAX_TRIALS = 48  # to rank the layers. Each builds and runs the model
Measure = Callable[[Counter[str]], float]  # the error, if these layers are so many steps wider


def widenings(layers: Sequence[str], steps: int, measure: Measure, max_error: float) -> Counter[str]:
    """`steps` of widening bring a layer back to its original type. Raises OptionError if nothing helps."""
    if not layers or (first := measure(Counter())) <= max_error:
        return Counter()
    ranked = _most_sensitive_first(layers, steps, measure)
    moves = ranked * steps  # every layer takes one step before any takes a second

    @functools.cache
    def error_after(count: int) -> float:
        return measure(Counter(moves[:count])) if count else first

    # The last move would leave nothing narrow. The error falls nearly always, and the answer is measured.
    count = bisect.bisect_left(range(len(moves)), True, key=lambda count: error_after(count) <= max_error)
    if count == len(moves):
        closest = min(first, error_after(count - 1))
        raise OptionError(
            f"An error of at most {max_error:g} cannot be met. The closest is {closest:.3g}, with all but one "
            f"layer wide, and with none wide it is {first:.3g}. Allow more, or choose a wider precision."
        )
    return Counter(moves[:count])


def _most_sensitive_first(layers: Sequence[str], steps: int, measure: Measure) -> list[str]:
    """Measures groups of neighbours while all else is wide, and halves the worst group again and again."""

    def scored(start: int, stop: int) -> tuple[float, int, int]:
        others = [*layers[:start], *layers[stop:]]
        return -(measure(Counter(others * steps)) ** 2), start, stop

    groups, singles = [(0.0, 0, len(layers))], []
    for _ in range(MAX_TRIALS // 2):
        while groups and groups[0][2] - groups[0][1] == 1:
            singles.append(heapq.heappop(groups))
        if not groups:
            break
        _, start, stop = heapq.heappop(groups)
        middle = (start + stop) // 2
        heapq.heappush(groups, scored(start, middle))
        heapq.heappush(groups, scored(middle, stop))
    # Squared errors add up, so this is each layer's share.
    ranked = sorted([*singles, *groups], key=lambda group: group[0] / (group[2] - group[1]))
    return [layer for _, start, stop in ranked for layer in layers[start:stop]]
