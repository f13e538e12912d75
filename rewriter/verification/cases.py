"""What the result is run on: the original's inputs, or several of them as one batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..running.likely import is_mask
from ..running.runtime import Outputs, RunError, Runner
from ..running.trials import Trial

BATCH_SIZE = 3


class Case(NamedTuple):
    """One run of the result. `items` are the original's runs that it stands for."""

    sizes: dict[str, int]
    feed: Mapping[str, Any]
    items: Sequence[Trial]

    def split(self, outputs: Outputs) -> list[Outputs]:
        """Each item's part of the result's outputs."""
        count, first = len(self.items), self.items[0].outputs
        parts = {name: _parts(value, first[name], count) for name, value in outputs.items()}
        return [{name: parts[name][index] for name in parts} for index in range(count)]


def alone(trial: Trial) -> Case:
    return Case(trial.sizes, trial.feed, [trial])


def batched(trial: Trial, axes: Mapping[str, int], dim: str, original: Runner) -> Case:
    """The trial and others like it as one batch. `axes` has the batch's axis in the inputs that have one."""
    items = [trial]
    for index in range(1, BATCH_SIZE):
        feed = {**trial.feed, **{name: _varied(name, trial.feed[name], index) for name in axes}}
        try:
            items.append(Trial(trial.sizes, feed, original.run(feed)))
        except RunError:  # it needs particular values
            items.append(trial)
    stacks = {name: np.concatenate([item.feed[name] for item in items], axis) for name, axis in axes.items()}
    return Case({dim: BATCH_SIZE, **trial.sizes}, {**trial.feed, **stacks}, items)


def _varied(name: str, value: np.ndarray, index: int) -> np.ndarray:
    """Other values of the same kind."""
    if is_mask(name) and value.ndim > 1 and value.dtype.kind != "O":
        return value * (np.arange(value.shape[-1]) >= min(index, value.shape[-1] - 1))
    rolled = np.roll(value, index)
    return rolled * value.dtype.type(1 - index / 4) if value.dtype.kind == "f" else rolled


def _parts(whole: Any, item: Any, count: int) -> list[Any]:
    """An output holds one item after the other along one axis, or else is the same for all."""
    if isinstance(whole, list) and isinstance(item, list) and item:
        if len(whole) == len(item):
            return [list(part) for part in zip(*(_parts(a, b, count) for a, b in zip(whole, item)))]
        if len(whole) == count * len(item):
            return [whole[start : start + len(item)] for start in range(0, len(whole), len(item))]
    if isinstance(whole, np.ndarray) and isinstance(item, np.ndarray):
        for axis, (total, size) in enumerate(zip(whole.shape, item.shape)):
            if total == count * size != size:
                return np.split(whole, count, axis)
    return [whole] * count
