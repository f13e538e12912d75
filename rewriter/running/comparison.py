"""How far two results are apart."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

# What rounding explains in any model, as a share of the expected tensor's largest finite magnitude.
TOLERANCES = {"float16": 2e-2, "float32": 2e-4, "float64": 1e-9}
SMALLEST_SCALE = 1e-3  # or a tensor of zeros would allow no rounding at all


class Difference(NamedTuple):
    """`error` is 0 for equal results, and infinite where no rounding could be the cause."""

    error: float = 0.0
    tolerance: float = 0.0
    description: str = "equal"

    @property
    def excess(self) -> float:
        return self.error - self.tolerance


Measure = Callable[[Any, Any], Difference]


def compare(expected: Any, actual: Any, tolerance: float | None = None) -> Difference:
    """The worst difference between two tensors, sequences, maps or absent optionals."""
    if type(expected) is not type(actual):
        return Difference(math.inf, 0, f"{type(actual).__name__} in place of {type(expected).__name__}")
    if isinstance(expected, Mapping):
        if expected.keys() != actual.keys():
            return Difference(math.inf, 0, "other keys")
        # onnxruntime gives a map's float32 values as Python's floats.
        wanted, found = (np.array([entries[key] for key in expected]) for entries in (expected, actual))
        return compare(wanted, found, TOLERANCES["float32"] if tolerance is None else tolerance)
    if isinstance(expected, list):
        if len(expected) != len(actual):
            return Difference(math.inf, 0, f"{len(actual)} items in place of {len(expected)}")
        items = (compare(a, b, tolerance) for a, b in zip(expected, actual))
        return max(items, key=lambda difference: difference.excess, default=Difference())
    return Difference() if expected is None else _compare_tensors(expected, actual, tolerance)


def differences(
    expected: Mapping[str, Any], actual: Mapping[str, Any], measure: Measure = compare
) -> dict[str, Difference]:
    return {name: measure(value, actual[name]) for name, value in expected.items()}


def beyond_tolerance(found: Mapping[str, Difference]) -> dict[str, Difference]:
    return {name: difference for name, difference in found.items() if difference.excess > 0}


def worst(found: Mapping[str, Difference]) -> tuple[str, Difference]:
    return max(found.items(), key=lambda entry: (entry[1].excess > 0, entry[1].error))


def compare_by_element(expected: Any, actual: Any) -> Difference:
    """Stricter than `compare`, in that a few huge elements, as a mask gives, hide no error in the others."""
    overall = compare(expected, actual)
    if not overall.error or overall.excess > 0 or getattr(expected, "dtype", "") not in tuple(TOLERANCES):
        return overall
    finite = np.isfinite(expected)
    wanted, found = expected[finite].astype(np.float64), actual[finite].astype(np.float64)
    magnitudes = np.abs(wanted)
    floor = np.quantile(magnitudes[magnitudes > 0], 0.1) if magnitudes.any() else 0
    error = max(overall.error, float((np.abs(wanted - found) / np.maximum(magnitudes, max(floor, 1))).max()))
    return Difference(error, overall.tolerance, f"largest error {error:.2g}")


def _compare_tensors(expected: np.ndarray, actual: np.ndarray, tolerance: float | None) -> Difference:
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        types = (f"{array.dtype}{list(array.shape)}" for array in (actual, expected))
        return Difference(math.inf, 0, " in place of ".join(types))
    if expected.dtype.name not in TOLERANCES:
        if not (count := int(np.count_nonzero(expected != actual))):
            return Difference()
        return Difference(count / expected.size, 0, f"{count} of {expected.size} elements differ")
    finite = np.isfinite(expected)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return Difference(math.inf, 0, "a NaN or an infinity is lost")
    if not np.isfinite(actual[finite]).all():
        return Difference(math.inf, 0, "a NaN or an infinity appears")
    wanted, found = expected[finite].astype(np.float64), actual[finite].astype(np.float64)
    error = float(np.abs(wanted - found).max(initial=0) / np.abs(wanted).max(initial=SMALLEST_SCALE))
    allowed = TOLERANCES[expected.dtype.name] if tolerance is None else tolerance
    return Difference(error, allowed, f"largest error {error:.2g}")
