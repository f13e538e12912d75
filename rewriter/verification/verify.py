"""`verify` and `optimize_and_verify`."""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import ModelProto

from ..api import optimize, prepare
from ..engine import Report, Settings
from ..files import read
from ..graph.bundle import Bundle
from ..interop import AnyModel, from_bundle, to_bundle
from ..plugins import select_rules
from .result import Verification, VerificationError

if TYPE_CHECKING:
    import onnx_ir as ir

    from ..running.given import Feeds
    from ..running.runtime import Feed

# The rest of this package is imported on use, which most runs are spared.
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
    max_error: float | None = None,
) -> Verification:
    """Run two models, or files, in onnxruntime at several sizes. The result is true only if they agree.

    Args:
        feeds: Arrays by input name, the path of an .npz file, or a list of those. Other inputs are made up.
        dims, input_shapes, assume: Limit the sizes to try, as in `optimize`. What `optimized` was made
            with is heeded anyway.
        tolerance: The error allowed, as a share of each output's largest magnitude. By default it follows the
            type, and a larger error is traced to its source to see whether it is rounding.
        max_error: For a narrowed model, in the place of all other limits: the relative error that each float
            output may have.
    """
    from ..running.given import given_feeds
    from .limits import Limits
    from .verifier import Verifier

    limits = Limits(tolerance, max_error)
    first, second = (
        read(m) if isinstance(m, str | os.PathLike) else to_bundle(m) for m in (original, optimized)
    )
    first, settings = prepare(first, Settings(), dims, input_shapes, assume)
    return Verifier(first, settings, given_feeds(feeds, first.proto.graph), limits).check(second)


def optimize_and_verify(
    model: AnyModel, *, feeds: Feeds = None, tolerance: float | None = None, **options: Any
) -> tuple[AnyModel, Verification]:
    """`optimize` with these options, and `verify`.

    With `precision`, the result may lose accuracy up to `max_error`, and `feeds` serve `optimize` too.

    Raises:
        VerificationError: The result is wrong or could not be checked. The error names the first wrong
            rewrite, and the model is as it was.
    """
    from ..batching import for_one_item
    from ..running.given import given_feeds
    from .bisection import first_wrong_rewrite
    from .limits import Limits
    from .verifier import Verifier

    options = {name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()}
    limits = Limits(tolerance, options.get("max_error"), is_narrowed=options.get("precision") is not None)
    bundle = to_bundle(model)
    settings = select_rules(options.get("rules", ()), options.get("plugins", ()))
    interface = {name: options[name] for name in _INTERFACE_OPTIONS if name in options}
    original, settings = prepare(bundle, settings, **interface)
    given = given_feeds(feeds, original.proto.graph)
    if limits.is_narrowed and given:
        options["feeds"] = given
    report = options.pop("report", None) or Report()
    result = optimize(bundle, report=report, **options)
    batch = None
    if options.get("dynamic_batch") or options.get("batch_axes"):
        original, batch = for_one_item(original, options.get("batch_axes") or {})
    usual = [feed for feed in given if not (report.limits and _is_degenerate(feed))]
    verifier = Verifier(original, settings, usual, limits, batch)
    if verification := verifier.check(result):
        if len(usual) < len(given):
            verification.notes.append(
                "Feeds that are empty or hold NaN were left out: see the result's limits."
            )
        return from_bundle(result, model), verification

    def optimize_up_to(count: int, partial: Report) -> Bundle:
        with warnings.catch_warnings(action="ignore"):  # the first run has given them
            options["max_rewrites"] = count
            return optimize(bundle, report=partial, **options)

    if verification.status == "different" and not limits.allows_loss:
        culprit = first_wrong_rewrite(verifier, optimize_up_to, report.rewrites)
        suspect = "in freeing the batch" if batch else "in converting the opset"
        blame = "" if culprit else f" They do so before any rewrite, as after a fault {suspect}."
        verification = dataclasses.replace(
            verification, reason=verification.reason + blame, wrong_rewrite=culprit
        )
    raise VerificationError(verification)


def _is_degenerate(feed: Feed) -> bool:
    """Whether the inputs are of the kind that a fused kernel gives up. An empty cache, of rank 4, is not."""
    tensors = [value for value in feed.values() if isinstance(value, np.ndarray)]
    has_nan = any(x.dtype.kind == "f" and np.isnan(x).any() for x in tensors)
    return has_nan or any(not x.size and (x.ndim < 4 or not len(x)) for x in tensors)
