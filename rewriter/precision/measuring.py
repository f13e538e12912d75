"""Runs a model on the caller's feeds: for the sizes of its values, and for the error of a narrowed copy."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from ..errors import OptionError
from ..graph.bundle import Bundle
from ..running.accuracy import relative_error
from ..running.runtime import Feed, Outputs, RunError, running
from .hazards import LARGEST
from .probes import with_peaks, with_rounding

HEADROOM = 2  # other inputs will give somewhat larger values


def outputs_of(bundle: Bundle, feeds: Sequence[Feed], what: str) -> Iterator[Outputs]:
    halves = {x.name for x in bundle.proto.graph.input if x.type.tensor_type.elem_type == TensorProto.FLOAT16}
    try:
        with running(bundle) as runner:
            for feed in feeds:
                yield runner.run({k: v.astype(np.float16) if k in halves else v for k, v in feed.items()})
    except RunError as error:
        raise OptionError(f"Cannot run {what} on the feeds: {error}") from None


def overflowing(bundle: Bundle, feeds: Sequence[Feed]) -> set[str]:
    """The values that come near the largest float16. Infinity, as in a mask, is a float16 too."""
    probed, peaks = with_peaks(bundle)
    return {
        value
        for outputs in outputs_of(probed, feeds, "the model")
        for name, value in peaks.items()
        if LARGEST / HEADROOM < outputs[name] < math.inf
    }


def worst_error(narrowed: Bundle, feeds: Sequence[Feed], expected: Sequence[Outputs], is_half: bool) -> float:
    """Over all feeds and float outputs. float16 has to pass both with and without kernels of its own."""
    return max(
        _error(wanted[name], found[name])
        for bundle in ([narrowed, with_rounding(narrowed)] if is_half else [narrowed])
        for found, wanted in zip(outputs_of(bundle, feeds, "the narrowed model"), expected)
        for name in wanted
    )


def _error(wanted: Any, found: Any) -> float:
    if isinstance(wanted, list):
        return max(map(_error, wanted, found), default=0.0) if len(wanted) == len(found) else math.inf
    is_float = isinstance(wanted, np.ndarray) and wanted.dtype.kind == "f"
    return relative_error(wanted, found) if is_float else 0.0
