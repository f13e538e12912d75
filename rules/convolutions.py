"""Convolutions and pools take in the Pad ahead of them."""

from __future__ import annotations

import math
from typing import Any

from rewriter import Ints, Phase, Value, need, op, rule

PADDED = 'Pad(x, pads, fill, axes, mode="constant")'


@rule(f"Conv({PADDED}, *weights, **attributes)", phase=Phase.FUSE)
def fold_pad_into_conv(
    x: Value, pads: Ints, fill: float | None, axes: Ints | None, weights: list[Value], attributes: Any
) -> Value:
    """Zeros around the spatial axes are a Conv's own padding."""
    need(not fill, "it does not pad with zeros")
    return op.Conv(x, *weights, **_with_pads(attributes, x, pads, axes))


@rule(f"(AveragePool | MaxPool)({PADDED}, **attributes)", phase=Phase.FUSE)
def fold_pad_into_pool(
    x: Value, pads: Ints, fill: float | None, axes: Ints | None, attributes: Any, out: Value
) -> Value:
    """Padding is a pool's own if it is zeros that an average counts, or too low to be a maximum."""
    need(not attributes.get("ceil_mode"), "the last window depends on whose padding it starts in")
    need(max(attributes.get("dilations", [1])) == 1, "a dilated window may see nothing but padding")
    merged = _with_pads(attributes, x, pads, axes)
    need(
        all(pad < size for pad, size in zip(merged["pads"], attributes["kernel_shape"] * 2)),
        "it pads a whole window",
    )
    need(all(size > 0 for size in x.shape[1:]), "runtimes refuse to pool an empty image")
    if out.op == "MaxPool":
        # onnxruntime passes over NaN, so that a finite padding would be the maximum beside one.
        is_lowest = fill == -math.inf or ((fill or 0) <= x.bounds.low and not x.bounds.may_be_nan)
        need(is_lowest, "the padding could be the maximum")
        return op.MaxPool(x, **merged)
    need(not fill, "it does not pad with zeros")
    need(
        attributes.get("count_include_pad") or not any(attributes.get("pads", ())),
        "its own pads do not count",
    )
    return op.AveragePool(x, **merged | {"count_include_pad": 1})


def _with_pads(attributes: Any, x: Value, pads: Ints, axes: Ints | None) -> dict[str, Any]:
    need(attributes["auto_pad"] in ("NOTSET", "VALID"), "it computes its own padding")
    rank, half = x.rank, len(pads) // 2
    amounts = [0] * (2 * rank)
    for axis, before, after in zip(range(rank) if axes is None else axes, pads[:half], pads[half:]):
        amounts[axis % rank], amounts[axis % rank + rank] = before, after
    need(min(amounts) >= 0, "it crops")
    need(not any(amounts[:2] + amounts[rank : rank + 2]), "it pads the batch or the channels")
    spatial = amounts[2:rank] + amounts[rank + 2 :]
    own = attributes.get("pads") or [0] * len(spatial)
    return {**attributes, "auto_pad": None, "pads": [a + b for a, b in zip(spatial, own)]}
