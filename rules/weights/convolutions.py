"""Convolutions and pools take in the Pad ahead of them."""

from __future__ import annotations

from typing import Any

from rewriter import Phase, Value, need, op, rule

from ..analysis.cuts import padding_of

PADDED = "padded := Pad(x, _, fill, _)"


@rule(f"Conv({PADDED}, *weights, **attributes)", phase=Phase.FUSE)
def fold_pad_into_conv(
    x: Value, padded: Value, fill: float | None, weights: list[Value], attributes: Any
) -> Value:
    """Zeros around the spatial axes are a Conv's own padding."""
    need(not fill, "it does not pad with zeros")
    return op.Conv(x, *weights, **_with_pads(attributes, padded))


@rule(f"(AveragePool | MaxPool)({PADDED}, **attributes)", phase=Phase.FUSE)
def fold_pad_into_pool(x: Value, padded: Value, fill: float | None, attributes: Any, out: Value) -> Value:
    """Padding is a pool's own if it is zeros that an average counts, or too low to be a maximum."""
    need(not attributes.get("ceil_mode"), "the last window depends on whose padding it starts in")
    need(max(attributes.get("dilations", [1])) == 1, "a dilated window may see nothing but padding")
    merged = _with_pads(attributes, padded)
    need(
        all(pad < size for pad, size in zip(merged["pads"], attributes["kernel_shape"] * 2)),
        "it pads a whole window",
    )
    need(all(size > 0 for size in x.shape[1:]), "runtimes refuse to pool an empty image")
    if out.op == "MaxPool":
        need(not x.bounds.may_be_nan, "runtimes keep or skip NaN depending on where it lies")
        need((fill or 0) <= x.bounds.low, "the padding could be the maximum")
        return op.MaxPool(x, **merged)
    need(not fill, "it does not pad with zeros")
    need(
        attributes.get("count_include_pad") or not any(attributes.get("pads", ())),
        "its own pads do not count",
    )
    return op.AveragePool(x, **merged | {"count_include_pad": 1})


def _with_pads(attributes: Any, padded: Value) -> dict[str, Any]:
    need(attributes["auto_pad"] in ("NOTSET", "VALID"), "it computes its own padding")
    before, after = padding_of(padded.producer)
    need(not any(before[:2] + after[:2]), "it pads the batch or the channels")
    spatial = before[2:] + after[2:]
    own = attributes.get("pads") or [0] * len(spatial)
    return {**attributes, "auto_pad": None, "pads": [a + b for a, b in zip(spatial, own)]}
