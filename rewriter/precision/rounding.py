"""Rounds weights. Integers are made a few columns at a time, so that the work stays in the cache."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

BLOCK = 32  # the int4 weights that share a scale
MIXED = 32  # the channels that a rotation mixes
_CHUNK = 1 << 17
_INT8_SHRINKS = (1.0, 0.995)
_INT4_SHRINKS = (1.0, 0.94)
_TINY = np.float32(1e-30)


class Rounded(NamedTuple):
    """A weight is `(codes - zeros) * scales`. Its rows are the channels that a product sums over."""

    codes: np.ndarray
    scales: np.ndarray
    zeros: np.ndarray | None = None


def round_to_half(array: np.ndarray) -> np.ndarray:
    """A single number that is out of range is the score that masks, and becomes the lowest."""
    if array.size == 1 and np.isfinite(array).all():
        array = array.clip(np.finfo(np.float16).min, None)
    with np.errstate(over="ignore"):
        return np.asarray(array.astype(np.float16))


def round_kernel_to_half(array: np.ndarray) -> np.ndarray:
    """Neighbouring inputs of a convolution are alike, so each window keeps its sum.

    The window's smallest weight, whose float16 steps are the finest, takes up what the others lose.
    """
    if math.prod(array.shape[2:]) < 2 or not array.size or not np.isfinite(array).all():
        return round_to_half(array)
    windows = array.reshape(*array.shape[:2], -1)
    rounded = windows.astype(np.float16)
    smallest = np.where(windows == 0, np.inf, np.abs(windows)).argmin(-1, keepdims=True)
    lost = (windows - rounded).sum(-1, keepdims=True)
    np.put_along_axis(rounded, smallest, np.take_along_axis(rounded, smallest, -1) + lost, -1)
    return rounded.reshape(array.shape)


@functools.cache
def rotation() -> np.ndarray:
    """An orthogonal matrix with entries of one magnitude, which spreads an outlying channel over all."""
    matrix = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]])] * (MIXED.bit_length() - 1))
    # Without uneven signs, what all channels have in common would gather in the first.
    signs = [1 if pow(row + 1, 18, 37) == 1 else -1 for row in range(MIXED)]
    return (matrix * np.array(signs)[:, None] / MIXED**0.5).astype(np.float32)


def chunks(
    matrix: np.ndarray, factors: np.ndarray | None, is_rotated: bool
) -> Iterator[tuple[slice, np.ndarray]]:
    """Columns of the weight that goes with inputs which are multiplied by `factors`, and then rotated."""
    rows, columns = matrix.shape
    width = max(_CHUNK // rows, 64)
    for start in range(0, columns, width):
        chunk = np.array(matrix[:, start : start + width], np.float32, order="C")
        if factors is not None:
            chunk /= factors[:, None]
        if is_rotated:
            chunk = (rotation().T @ chunk.reshape(rows // MIXED, MIXED, -1)).reshape(chunk.shape)
        yield slice(start, start + width), chunk


def round_to_int8(chunk: np.ndarray, is_for_integer_kernel: bool) -> Rounded:
    """A scale for each column: the full range or a slightly smaller one, whichever errs less.

    Without VNNI, x86 kernels add two neighbouring products in 16 bits, which saturate. So for those kernels
    the two codes of a pair sum to at most 128.
    """
    pairs = len(chunk) // 2 * 2 if is_for_integer_kernel else 0
    sums = chunk[0:pairs:2] + chunk[1:pairs:2]
    largest = np.maximum(np.abs(chunk).max(0), np.abs(sums).max(0, initial=0))
    normal = chunk * (127 / np.maximum(largest, _TINY))

    def codes_at(shrink: np.ndarray | float) -> np.ndarray:
        codes = np.rint(normal / shrink)
        codes.clip(-127, 127, out=codes)
        even, odd = codes[0:pairs:2], codes[1:pairs:2]
        total = even + odd
        half_excess = np.trunc((total - total.clip(-127, 127)) * 0.5)
        even -= half_excess
        odd -= half_excess
        return codes

    errors = [_squares(normal - codes_at(shrink) * np.float32(shrink)) for shrink in _INT8_SHRINKS]
    best = np.array(_INT8_SHRINKS, np.float32)[np.argmin(errors, 0)]
    return Rounded(codes_at(best).astype(np.int8), largest * best / 127)


def round_to_int4(chunk: np.ndarray) -> Rounded:
    """A scale and a zero for each block of a column. The codes come in blocks, the last one filled up.

    Of a few ranges, each with the scale that fits its codes best, the one with the least error is taken.
    """
    if filler := -len(chunk) % BLOCK:
        chunk = np.pad(chunk, ((0, filler), (0, 0)))
    blocks = chunk.reshape(-1, BLOCK, chunk.shape[1])
    low, high = np.minimum(blocks.min(1, keepdims=True), 0), np.maximum(blocks.max(1, keepdims=True), 0)
    step = np.maximum((high - low) / 15, _TINY)
    normal, middle = blocks * (1 / step), (high + low) / (2 * step)
    levels = np.empty_like(normal)

    def fit(shrink: np.ndarray | np.float32) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fills `levels`. Returns the zeros, the best scales, and how much of the squares they explain."""
        zeros = np.rint(7.5 - middle / shrink).clip(0, 15)
        np.rint(np.multiply(normal, 1 / shrink, out=levels), out=levels)
        np.minimum(np.maximum(levels, -zeros, out=levels), 15 - zeros, out=levels)
        overlap = np.einsum("bkn,bkn->bn", normal, levels)
        scales = overlap / np.maximum(np.einsum("bkn,bkn->bn", levels, levels), 1)
        return zeros, scales, scales * overlap

    shrinks = np.array(_INT4_SHRINKS, np.float32)
    zeros, scales, _ = fit(shrinks[np.argmax([fit(shrink)[2] for shrink in shrinks], 0)][:, None])
    levels += zeros
    return Rounded(levels.astype(np.uint8), scales * step[:, 0], zeros[:, 0].astype(np.uint8))


def typical_error(chunk: np.ndarray, bits: int) -> float:
    """The relative error of the median row. A few huge rows would hide it in the error of the whole."""
    if bits == 8:
        codes, scales, _ = round_to_int8(chunk, is_for_integer_kernel=False)
        restored = codes * scales
    else:
        codes, scales, zeros = round_to_int4(chunk)
        assert zeros is not None
        blocks = (codes.astype(np.float32) - zeros[:, None]) * scales[:, None]
        restored = blocks.reshape(-1, chunk.shape[1])[: len(chunk)]
    sizes = _squares(chunk.T)
    errors = _squares((restored - chunk).T)[sizes > 0] / sizes[sizes > 0]
    return float(np.median(errors)) ** 0.5 if errors.size else 0.0


def packed(codes: np.ndarray) -> np.ndarray:
    """Two neighbouring rows in one row of bytes, the first in the low halves."""
    pairs = codes[0::2].copy()
    pairs[: len(codes) // 2] |= codes[1::2] * np.uint8(16)
    return pairs


def _squares(matrix: np.ndarray) -> np.ndarray:
    """Their sum in each column."""
    return np.einsum("kn,kn->n", matrix, matrix)
