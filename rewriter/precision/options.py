"""Whether the options go together, and what the precision needs of the opset and the target."""

from __future__ import annotations

import numbers
from collections.abc import Sequence

from onnx import TensorProto

from ..engine import Report
from ..errors import OptionError, suggest
from ..graph.bundle import Bundle
from ..graph.model import Model
from ..operators.schemas import NEWEST_OPSET, OLDEST_OPSET
from ..opsets import convert_opset
from ..running.given import Feeds
from ..targets import Target
from .kernels import INT4_KERNEL, INT8_KERNEL

PRECISIONS = ("float16", "int8", "int4")


def checked(precision: object, feeds: Feeds, max_error: object, keep: Sequence[str], narrow_io: bool) -> str:
    """The precision. Raises OptionError."""
    if precision is None:
        given = {"max_error": max_error is not None, "keep": keep, "narrow_io": narrow_io, "feeds": True}
        raise OptionError(f"{next(filter(given.get, given))} needs a precision: float16, int8 or int4.")
    if not isinstance(precision, str) or precision not in PRECISIONS:
        raise OptionError(f"There is no precision {precision!r}. {suggest(str(precision), PRECISIONS)}")
    is_share = (
        isinstance(max_error, numbers.Real) and not isinstance(max_error, bool) and float(max_error) >= 0
    )
    if max_error is not None and not is_share:
        raise OptionError(f"max_error takes a number, 0 or more, not {max_error!r}.")
    if max_error is not None and not feeds:
        raise OptionError("max_error needs feeds (--feed) on which to measure the error.")
    if narrow_io and precision != "float16":
        raise OptionError(f"narrow_io goes with float16. With {precision}, inputs and outputs stay floats.")
    return precision


def at_needed_opset(bundle: Bundle, precision: str, target: Target, report: Report) -> Bundle:
    """The model, converted if its opset is too old. Raises OptionError."""
    opset, needed = Model(bundle).opset, _needed_opset(precision, target)
    if not 0 < opset <= NEWEST_OPSET:
        raise OptionError(f"Only a model with a standard opset of at most {NEWEST_OPSET} can be narrowed.")
    if needed is None:
        raise OptionError(f"The target {target.name!r} does not compute with {precision}.")
    if target.opset is not None and target.opset < needed:
        raise OptionError(
            f"{precision} needs opset {needed}, but the result may have at most {target.opset}."
        )
    if opset >= needed:
        return bundle
    report.limits.append(f"The opset was raised from {opset} to {needed}, which {precision} needs.")
    return convert_opset(bundle, needed)


def _needed_opset(precision: str, target: Target) -> int | None:
    """None if the target cannot have this precision at any."""
    if precision == "float16":
        return OLDEST_OPSET if target.types is None or TensorProto.FLOAT16 in target.types else None
    if target.welcomes(INT8_KERNEL) and (precision == "int8" or target.welcomes(INT4_KERNEL)):
        return 8  # from which Max broadcasts
    if precision == "int8":
        return None if target.gap("DequantizeLinear", ["axis"], [TensorProto.INT8]) else 13
    return None if target.gap("DequantizeLinear", ["block_size"], [TensorProto.UINT4]) else 21
