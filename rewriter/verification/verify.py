"""`verify` and `optimize_and_verify`."""

from __future__ import annotations

import dataclasses
import numbers
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from onnx import ModelProto

from ..api import optimize, prepare
from ..engine import Report, Settings
from ..errors import OptionError
from ..files import read
from ..graph.bundle import Bundle
from ..interop import AnyModel, from_bundle, to_bundle
from ..plugins import select_rules
from ..running.given import Feeds, given_feeds
from .bisection import first_wrong_rewrite
from .result import Verification, VerificationError
from .verifier import Verifier

if TYPE_CHECKING:
    import onnx_ir as ir

_INTERFACE_OPTIONS = ("dims", "input_shapes", "assume", "inputs", "outputs")


def verify(
    original: ModelProto | ir.Model | Bundle | str | os.PathLike[str],
    optimized: ModelProto | ir.Model | Bundle | str | os.PathLike[str],
    *,
    feeds: Feeds = None,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Any] | None = None,
    assume: Iterable[str] = (),
    tolerance: float | None = None,
) -> Verification:
    """Run two models, or files, in onnxruntime at several sizes. The result is true only if they agree.

    Args:
        feeds: Arrays by input name, the path of an .npz file, or a list of those. Other inputs are made up.
        dims, input_shapes, assume: Limit the sizes to try, as in `optimize`. What `optimized` was made
            with is heeded anyway.
        tolerance: The error allowed, as a share of each output's largest magnitude. By default it follows the
            type, and a larger error is traced to its source to see whether it is rounding.
    """
    first, second = (
        read(m) if isinstance(m, str | os.PathLike) else to_bundle(m) for m in (original, optimized)
    )
    first, settings = prepare(first, Settings(), dims, input_shapes, assume)
    return _verifier(first, settings, feeds, tolerance).check(second)


def optimize_and_verify(
    model: AnyModel, *, feeds: Feeds = None, tolerance: float | None = None, **options: Any
) -> tuple[AnyModel, Verification]:
    """`optimize` with these options, and `verify`.

    Raises:
        VerificationError: The result is wrong or could not be checked. The error names the first wrong
            rewrite, and the model is as it was.
    """
    options = {name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()}
    bundle = to_bundle(model)
    settings = select_rules(options.get("rules", ()), options.get("plugins", ()))
    interface = {name: options[name] for name in _INTERFACE_OPTIONS if name in options}
    verifier = _verifier(*prepare(bundle, settings, **interface), feeds, tolerance)
    report = options.pop("report", None) or Report()
    result = optimize(bundle, report=report, **options)
    if verification := verifier.check(result):
        return from_bundle(result, model), verification

    def optimize_up_to(count: int, partial: Report) -> Bundle:
        with warnings.catch_warnings(action="ignore"):  # the first run has given them
            options["max_rewrites"] = count
            return optimize(bundle, report=partial, **options)

    if verification.status == "different":
        culprit = first_wrong_rewrite(verifier, optimize_up_to, report.rewrites)
        blame = "" if culprit else " They do so before any rewrite, as after a faulty opset conversion."
        verification = dataclasses.replace(
            verification, reason=verification.reason + blame, wrong_rewrite=culprit
        )
    raise VerificationError(verification)


def _verifier(original: Bundle, settings: Settings, feeds: Feeds, tolerance: object) -> Verifier:
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and float(tolerance) >= 0):
        raise OptionError(f"tolerance takes a number, 0 or more, not {tolerance!r}.")
    allowed = None if tolerance is None else float(tolerance)
    return Verifier(original, settings, given_feeds(feeds, original.proto.graph), allowed)
