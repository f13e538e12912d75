"""What a result may differ by: rounding, or with a narrower precision a measured loss."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import OptionError
from ..running.accuracy import Accuracy, accuracy, has_new_nonfinite, relative_error
from ..running.comparison import compare
from ..running.runtime import Outputs
from .result import Status


@dataclass(frozen=True)
class Limits:
    tolerance: float | None = None  # one fixed limit in the place of tracing rounding
    max_error: float | None = None
    is_narrowed: bool = False

    def __post_init__(self) -> None:
        for name, limit in (("tolerance", self.tolerance), ("max_error", self.max_error)):
            if limit is not None and not (isinstance(limit, numbers.Real) and float(limit) >= 0):
                raise OptionError(f"{name} takes a number, 0 or more, not {limit!r}.")

    @property
    def allows_loss(self) -> bool:
        return self.is_narrowed or self.max_error is not None


def measure(expected: Outputs, actual: Outputs) -> dict[str, Accuracy]:
    """Of the float outputs that have a relative error."""
    pairs = _float_pairs(expected, actual).items()
    found = {name: accuracy(a, b) for name, (a, b) in pairs if a.shape == b.shape and a.size}
    return {name: figures for name, figures in found.items() if math.isfinite(figures.error)}


def judge_loss(expected: Outputs, actual: Outputs, max_error: float | None) -> tuple[Status, str]:
    """Other integers and other sizes are only mentioned, since they follow from floats that may differ."""
    pairs = _float_pairs(expected, actual)
    for name, (wanted, found) in pairs.items():
        if wanted.shape != found.shape and np.isfinite(wanted).all():
            wanted = np.zeros_like(found)
        if wanted.shape == found.shape and has_new_nonfinite(wanted, found):
            return "different", f"a NaN or an infinity appears in {name!r}"
    errors = {name: relative_error(*pair) for name, pair in pairs.items()}
    remarks = []
    if errors:
        name = max(errors, key=errors.__getitem__)
        is_resized = pairs[name][0].shape != pairs[name][1].shape
        loss = compare(expected[name], actual[name]).description if is_resized else ""
        remarks.append(f"{loss or f'relative error {errors[name]:.2g}'} in {name!r}")
        if max_error is not None and errors[name] > max_error:
            return "different", f"{remarks[0]}, past the limit of {max_error:g}"
    others = {name: compare(value, actual[name]) for name, value in expected.items() if name not in pairs}
    remarks += [f"{other.description} in {name!r}" for name, other in others.items() if other.error]
    return "equal", "; ".join(remarks) or "equal"


def _float_pairs(expected: Outputs, actual: Outputs) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    pairs = {name: (_as_tensor(value), _as_tensor(actual[name])) for name, value in expected.items()}
    return {name: pair for name, pair in pairs.items() if pair[0].dtype.kind == pair[1].dtype.kind == "f"}


def _as_tensor(value: Any) -> np.ndarray:
    """A map is a row, and a sequence is its items one after the other."""
    if isinstance(value, Mapping):
        return np.array([[value[key] for key in sorted(value)]])
    if isinstance(value, list) and value:
        items = [np.atleast_1d(_as_tensor(item)) for item in value]
        has_rows = all(item.ndim > 1 and item.shape[1:] == items[0].shape[1:] for item in items)
        return np.concatenate(items, axis=0 if has_rows else None)
    return np.asarray(value)
