"""The same operator, with the axes, operands and attributes that older opsets take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from onnx import TensorProto

from rewriter import Ints, Value, need, op, static

from . import lowering

WITH_AXIS = """ArgMax ArgMin Compress Concat Flatten Gather Hardmax LogSoftmax ScatterElements Softmax Split
    TopK""".split()
QUANTIZERS = "(QuantizeLinear | DequantizeLinear)"


@lowering(f"({' | '.join(WITH_AXIS)})(*operands, **attributes)")
def count_axis_from_the_front(operands: list[Value], attributes: Mapping[str, Any], outs: list[Value]) -> Any:
    """Before opset 11 an axis is not negative."""
    need(attributes.get("axis", 0) < 0 and _is_before(11), "it is not negative, or may be")
    return _with(outs, operands, attributes, axis=attributes["axis"] + operands[0].rank)


@lowering("(Squeeze | Unsqueeze | Reduce)(x, axes, **_)", "Slice(x, _, _, axes, _)")
def count_axes_from_the_front(x: Value, axes: Ints, out: Value) -> Value:
    """Before opset 11 no axis in a list is negative."""
    need(min(axes, default=0) < 0 and _is_before(11), "none is negative, or they may be")
    node, rank = out.producer, out.rank if out.op == "Unsqueeze" else x.rank
    operands, place = list(node.inputs), 3 if out.op == "Slice" else 1
    operands[place] = op.integers([axis % rank for axis in axes], operands[place].dtype)
    return op.like(node, *operands)


@lowering("(Gather | ScatterElements)(x, indices, *rest, **attributes)")
def count_indices_from_the_front(
    x: Value, indices: Value, rest: list[Value], attributes: Mapping[str, Any], out: Value
) -> Value:
    """Before opset 11 an index is not negative."""
    need(indices.bounds.low < 0 and _is_before(11), "none is negative, or they may be")
    wrapped = op.Where(op.Less(indices, 0), op.Add(indices, x.shape[attributes["axis"]]), indices)
    return op.like(out.producer, x, op.Abs(wrapped), *rest)  # Abs shows that none is left


@lowering("Reduce(x, axes, keepdims=keepdims, noop_with_empty_axes=is_idle)")
def lower_idle_reduction(
    x: Value, axes: Ints | None, keepdims: int, is_idle: int | None, out: Value
) -> Value:
    """Older opsets have no `noop_with_empty_axes`, and no empty list of axes."""
    need(is_idle or axes == (), "it has neither")
    if axes or not is_idle:
        return op.node(str(out.op), x, list(axes) if axes else None, keepdims=keepdims)
    return op.node(str(out.op), op.Unsqueeze(x, [0]), [0], keepdims=0)


@lowering("(AveragePool | LpPool | MaxPool)(x, **attributes)")
def drop_unit_dilations(x: Value, attributes: Mapping[str, Any], outs: list[Value]) -> Any:
    """Dilations of 1 say nothing."""
    need(set(attributes.get("dilations", ())) == {1}, "it is dilated, or has no dilations")
    return _with(outs, [x], attributes, dilations=None)


@lowering("TopK(x, k, **attributes)")
def lower_top_order(x: Value, k: Value, attributes: Mapping[str, Any], outs: list[Value]) -> list[Value]:
    """Before opset 11 TopK sorts, and takes the largest: the smallest are those of the negation."""
    if attributes.get("largest", 1):
        return op.TopK(x, k, axis=attributes["axis"], outputs=2)
    need(x.is_float, "integers may wrap")
    values, indices = op.TopK(op.Neg(x), k, axis=attributes["axis"], outputs=2)
    return [op.Neg(values), indices]


@lowering("(ArgMax | ArgMin)(x, axis=axis, keepdims=keepdims, select_last_index=1)")
def lower_last_index(x: Value, axis: int, keepdims: int, out: Value) -> Value:
    """The last index of an extreme is the first one from the other end."""
    backwards = op.Slice(x, [-1], [-(2**63)], [axis], [-1])
    return op.Sub(x.shape[axis] - 1, op.node(str(out.op), backwards, axis=axis, keepdims=keepdims))


@lowering(f"{QUANTIZERS}(x, scale, zero, **attributes)")
def lower_quantizer_attributes(
    x: Value, scale: Value, zero: Value | None, attributes: Mapping[str, Any], out: Value
) -> Value:
    """One scale needs no axis, integers need no `saturate`, and a zero point says the type."""
    need(not attributes.get("block_size") and not attributes.get("precision"), "it needs its attributes")
    axis = None if scale.shape in ((), (1,)) else attributes.get("axis")
    if out.op == "DequantizeLinear":
        need(out.dtype == scale.dtype, "the scale does not have the result's type")
        return op.DequantizeLinear(x, scale, zero, axis=axis)
    need(out.is_integer, "it makes floats")
    zeros = op.Expand(op.constant(0, out.dtype), op.integers(scale.shape))
    return op.QuantizeLinear(x, scale, zero or zeros, axis=axis)


@lowering("Resize(x, region, scales, sizes, **attributes)")
def resize_all_axes(
    x: Value,
    region: Value | None,
    scales: Value | None,
    sizes: Value | None,
    attributes: Mapping[str, Any],
    out: Value,
) -> Value:
    """Before opset 18 a Resize has a scale or a size for every axis."""
    axes = [axis % x.rank for axis in attributes.get("axes", ())]
    need(axes and attributes["keep_aspect_ratio_policy"] == "stretch", "it names no axes, or keeps a ratio")
    need(attributes["coordinate_transformation_mode"] != "tf_crop_and_resize", "it crops")
    order = [axes.index(axis) if axis in axes else len(axes) + axis for axis in range(x.rank)]
    if sizes is None:
        scales = op.Gather(op.Concat(scales, [1.0] * x.rank, axis=0), order)
    else:
        scales, sizes = None, op.Gather(op.Concat(sizes, op.Shape(x), axis=0), order)
    return op.Resize(x, None, scales, sizes, **{**attributes, "axes": None})


@lowering("Resize(x, _, scales, sizes, **attributes)")
def resize_by_whole_factors(
    x: Value, scales: Value | None, sizes: Value | None, attributes: Mapping[str, Any], out: Value
) -> Value:
    """To repeat each pixel is the same from the corner as from the center, and old opsets know the corner."""
    need(_is_before(11), "the opset knows both")
    how = attributes["coordinate_transformation_mode"], attributes["nearest_mode"]
    is_centered = how[0] in ("half_pixel", "pytorch_half_pixel") and how[1].startswith("round")
    need(
        attributes["mode"] == "nearest" and (is_centered or how == ("asymmetric", "floor")),
        "it blends or shifts",
    )
    if sizes is None:
        factors = scales.array.tolist() if scales else []
    else:
        factors = [
            1 if new == old else static(new) / max(static(old), 1) for old, new in zip(x.shape, out.shape)
        ]
    need(len(factors) == x.rank and all(f >= 1 and f % 1 == 0 for f in factors), "a factor is not whole")
    empty, whole = (op.constant(data, TensorProto.FLOAT) for data in ([], factors))
    return op.Resize(x, empty, whole, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


@lowering("Resize(x, region, scales, sizes, **attributes)")
def give_resize_empty_operands(
    x: Value, region: Value | None, scales: Value | None, sizes: Value | None, attributes: Mapping[str, Any]
) -> Value:
    """Before opset 13 a Resize takes empty tensors for the operands that it does not use."""
    need(None in (region, scales) and _is_before(13), "none is omitted, or they may be")
    empty = op.constant([], TensorProto.FLOAT)
    return op.Resize(x, region or empty, scales or empty, sizes, **attributes)


def _is_before(opset: int) -> bool:
    return (op.target.opset or op.opset) < opset


def _with(outs: list[Value], operands: list[Value], attributes: Mapping[str, Any], **changes: Any) -> Any:
    return op.node(str(outs[0].op), *operands, outputs=len(outs), **{**attributes, **changes})
