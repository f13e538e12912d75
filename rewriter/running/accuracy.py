"""How much of a float result is left: the figures by which people judge a narrowed model."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Accuracy:
    error: float  # the norm of the difference over the norm of the original's
    cosine: float
    top_class: float | None  # the share of rows whose largest element is in the same place, if there are rows


def relative_error(expected: np.ndarray, actual: np.ndarray) -> float:
    """The norm of the difference over the norm of `expected`, where that is finite.

    It is infinite for another shape, for a new NaN or infinity, and for any change to a tensor of zeros.
    """
    if expected.shape != actual.shape or has_new_nonfinite(expected, actual):
        return math.inf
    wanted, found = _finite_parts(expected, actual)
    distance, norm = float(np.linalg.norm(wanted - found)), float(np.linalg.norm(wanted))
    return distance / norm if norm else math.inf if distance else 0.0


def has_new_nonfinite(expected: np.ndarray, actual: np.ndarray) -> bool:
    """Whether a NaN or an infinity stands where `expected`, which has the same shape, has something else."""
    return bool((~np.isfinite(actual) & (actual != expected) & ~np.isnan(expected)).any())


def accuracy(expected: np.ndarray, actual: np.ndarray) -> Accuracy:
    """Of two float tensors of one shape. Rows run along the last axis."""
    wanted, found = _finite_parts(expected, actual)
    norms = math.sqrt((wanted @ wanted) * (found @ found))
    cosine = float(wanted @ found) / norms if norms else float(np.array_equal(wanted, found))
    has_rows = expected.size and expected.ndim and expected.shape[-1] > 1
    top_class = float(np.mean(expected.argmax(-1) == actual.argmax(-1))) if has_rows else None
    return Accuracy(relative_error(expected, actual), min(cosine, 1.0), top_class)


def _finite_parts(expected: np.ndarray, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As vectors of one scale, at which no square overflows."""
    finite = np.isfinite(expected) & np.isfinite(actual)
    wanted, found = expected[finite].astype(np.float64), actual[finite].astype(np.float64)
    scale = max(np.abs(wanted).max(initial=0), np.abs(found).max(initial=0)) or 1
    return wanted / scale, found / scale
