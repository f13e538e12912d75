"""Convolutions and pools take in the Pad ahead of them, and convolutions the Slice behind them."""

from __future__ import annotations

from typing import Any, NamedTuple

from rewriter import Declined, Phase, Size, Unshared, Value, need, op, rule, static

from ..analysis.cuts import LAYOUTS, axis_ahead, cuts_of, laid_out, padding_of, taken

PADDED = "padded := (Pad | Transpose | View)(*_)"
MAX_PASSED = 3  # views and Transposes between the Pad and the window


class Padding(NamedTuple):
    """A value as `x` with a number around it."""

    x: Value
    fill: float
    amounts: dict[int, tuple[int, int]]  # ahead of an axis and behind it


@rule(f"Conv({PADDED}, *weights, **attributes)", phase=Phase.FUSE)
def fold_pad_into_conv(padded: Value, weights: list[Value], attributes: Any) -> Value:
    """Zeros around the spatial axes are a Conv's own padding, also through views and Transposes."""
    padding = _padding_in(padded)
    need(not padding.fill, "it does not pad with zeros")
    return op.Conv(padding.x, *weights, **_with_pads(attributes, padding))


@rule(f"(AveragePool | MaxPool)({PADDED}, **attributes)", phase=Phase.FUSE)
def fold_pad_into_pool(padded: Value, attributes: Any, out: Value) -> Value:
    """Padding is a pool's own if it is zeros that an average counts, or too low to be a maximum."""
    need(not attributes.get("ceil_mode"), "the last window depends on whose padding it starts in")
    need(max(attributes.get("dilations", [1])) == 1, "a dilated window may see nothing but padding")
    x, fill, _ = padding = _padding_in(padded)
    merged = _with_pads(attributes, padding)
    need(
        all(pad < size for pad, size in zip(merged["pads"], attributes["kernel_shape"] * 2)),
        "it pads a whole window",
    )
    need(all(size > 0 for size in x.shape[1:]), "runtimes refuse to pool an empty image")
    if out.op == "MaxPool":
        need(not x.bounds.may_be_nan, "runtimes keep or skip NaN depending on where it lies")
        need(fill <= x.bounds.low, "the padding could be the maximum")
        return op.MaxPool(x, **merged)
    need(not fill, "it does not pad with zeros")
    need(
        attributes.get("count_include_pad") or not any(attributes.get("pads", ())),
        "its own pads do not count",
    )
    return op.AveragePool(x, **merged | {"count_include_pad": 1})


@rule("Slice(whole := (Conv | ConvTranspose)(x, *weights, **attributes), *_)", phase=Phase.FUSE)
def fold_crop_into_conv(
    whole: Unshared, x: Value, weights: list[Value], attributes: Any, out: Value
) -> Value:
    """Cutting off a convolution's border is less padding, and for a transposed one more."""
    need(attributes["auto_pad"] in ("NOTSET", "VALID"), "it computes its own padding")
    need("output_shape" not in attributes, "it computes its own padding")
    count = whole.rank - 2
    pads, strides = list(attributes.get("pads") or [0] * 2 * count), attributes.get("strides") or [1] * count
    if whole.op == "Conv" and (amounts := _computed_padding(x)):
        x, pads = x.producer.inputs[0], [own + amount for own, amount in zip(pads, amounts)]
    for axis, cut in cuts_of(out.producer).items():
        if cut.step == 1 and out.shape[axis] == whole.shape[axis]:
            continue
        need(axis >= 2 and cut.step == 1, "it does not cut a border")
        first, length = taken(whole.shape[axis], cut)
        need(length > 0, "a convolution cannot give an empty image")
        factor = 1 if whole.op == "ConvTranspose" else -strides[axis - 2]
        pads[axis - 2] += factor * first
        pads[axis - 2 + count] += factor * (whole.shape[axis] - first - length)
    need(min(map(static, pads)) >= 0, "it cuts off more than the padding gave")
    padded: dict[str, Any] = {**attributes, "auto_pad": None, "pads": pads}
    return op.node(whole.producer.op, x, *weights, **padded)


def _computed_padding(x: Value) -> tuple[Size, ...]:
    """The zeros around the spatial axes, if x is a Pad by amounts that depend on dims, as for space to batch."""
    node = x.node
    if node is None or node.op != "Pad" or node.attrs["mode"] != "constant" or node.operand(3):
        return ()
    amounts, fill = node.inputs[1].facts.contents or (), node.operand(2)
    known = tuple(amount for amount in amounts if amount is not None and amount >= 0)
    is_spatial = len(known) == 2 * x.rank and all(size == 0 for size in known[:2] + known[x.rank :][:2])
    return (
        known[2 : x.rank] + known[x.rank + 2 :] if is_spatial and (fill is None or fill.scalar == 0) else ()
    )


def _padding_in(value: Value, depth: int = 0) -> Padding:
    node = value.producer
    if node.op == "Pad":
        fill = 0 if node.operand(2) is None else node.inputs[2].scalar
        if fill is None:
            raise Declined("it does not pad with a known number")
        amounts = {axis: pair for axis, pair in enumerate(zip(*padding_of(node))) if any(pair)}
        return Padding(node.inputs[0], fill, amounts)
    need(node.op in LAYOUTS and depth < MAX_PASSED, "no Pad is ahead of it")
    need(not value.is_shared, "a view or Transpose would be done twice")
    x, fill, inner = _padding_in(node.inputs[0], depth + 1)
    axes = {
        axis: source for axis in range(value.rank) for source in inner if axis_ahead(node, axis) == source
    }
    need(sorted(axes.values()) == sorted(inner), "a view regroups a padded axis")
    return Padding(laid_out(node, x, axes), fill, {axis: inner[source] for axis, source in axes.items()})


def _with_pads(attributes: Any, padding: Padding) -> dict[str, Any]:
    need(attributes["auto_pad"] in ("NOTSET", "VALID"), "it computes its own padding")
    need(min(padding.amounts, default=2) >= 2, "it pads the batch or the channels")
    axes = range(2, padding.x.rank)
    spatial = [padding.amounts.get(axis, (0, 0))[side] for side in (0, 1) for axis in axes]
    own = attributes.get("pads") or [0] * len(spatial)
    return {**attributes, "auto_pad": None, "pads": [a + b for a, b in zip(spatial, own)]}
