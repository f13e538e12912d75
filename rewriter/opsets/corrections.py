"""Upgrades of the operators that onnx's converter gets wrong. Each says what the converter does instead."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ..graph.tensors import NUMPY_TYPES
from .facts import BodyFacts


class CannotConvertError(Exception):
    """A node has no spelling at the new opset that is known to mean the same."""

    def __init__(self, node: NodeProto, reason: str) -> None:
        super().__init__(f"{node.op_type} node {node.name or ', '.join(node.output)!r}: {reason}")


class Upgrade:
    """Collects the nodes that stand for one node at the new opset."""

    def __init__(self, node: NodeProto, facts: BodyFacts, opset: int) -> None:
        self.node = node
        self.facts = facts
        self.opset = opset
        self.attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        self.nodes: list[NodeProto] = []

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        output = self.facts.new_name(self.node)
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def constant(self, values: Any, dtype: Any) -> str:
        with np.errstate(over="ignore"):  # a float32 bound past the range of float16 is rightly infinite
            return self.add("Constant", value=numpy_helper.from_array(np.array(values, dtype)))

    def scalar_like(self, value: float, name: str) -> str:
        if dtype := self.facts.type_of(name).tensor_type.elem_type:
            return self.constant(value, NUMPY_TYPES[dtype])
        if self.opset < 15:
            raise CannotConvertError(
                self.node, "the type of its input is unknown, which takes opset 15 or later"
            )
        return self.add("CastLike", self.constant(value, np.float32), name)


def _softmax(upgrade: Upgrade) -> None:
    """Before opset 13 it spans all axes from `axis` on. The converter fails on empty tensors."""
    x, op_type, axis = upgrade.node.input[0], upgrade.node.op_type, upgrade.attributes.get("axis", 1)
    if upgrade.facts.is_last_axis(x, axis):
        upgrade.add(op_type, x, axis=-1)
    else:
        rows = upgrade.add(op_type, upgrade.add("Flatten", x, axis=axis), axis=-1)
        upgrade.add("Reshape", rows, upgrade.add("Shape", x), allowzero=1 if upgrade.opset >= 14 else None)


def _clip(upgrade: Upgrade) -> None:
    """The converter makes the bounds float32, whatever the input is.

    An omitted bound was the largest float32, and becomes the largest number of the input's type.
    """
    x, bounds = upgrade.node.input[0], upgrade.attributes
    if upgrade.facts.type_of(x).tensor_type.elem_type in (TensorProto.FLOAT16, TensorProto.DOUBLE):
        bounds = {"min": np.finfo(np.float32).min, "max": np.finfo(np.float32).max, **bounds}
    upgrade.add(
        "Clip", x, *(upgrade.scalar_like(bounds[k], x) if k in bounds else "" for k in ("min", "max"))
    )


def _pad(upgrade: Upgrade) -> None:
    """The converter makes the value float32, whatever the input is."""
    x, attributes = upgrade.node.input[0], upgrade.attributes
    pads = upgrade.constant(attributes["pads" if "pads" in attributes else "paddings"], np.int64)
    value = [upgrade.scalar_like(attributes["value"], x)] if attributes.get("value") else []
    upgrade.add("Pad", x, pads, *value, mode=attributes.get("mode"))


def _resize(upgrade: Upgrade) -> None:
    """Opset 10 picks the neighbour below on axes that grow and above on those that shrink.

    The converter always picks the one below.
    """
    x, scales = upgrade.node.input
    mode = upgrade.attributes.get("mode", b"nearest")
    region = upgrade.constant([], np.float32) if upgrade.opset < 13 else ""

    def resize(data: str, by: str, rounding: str | None) -> str:
        return upgrade.add(
            "Resize",
            data,
            region,
            by,
            mode=mode,
            coordinate_transformation_mode="asymmetric",
            nearest_mode=rounding,
        )

    constant = upgrade.facts.small_constant(scales)
    known = None if constant is None else numpy_helper.to_array(constant)
    if mode != b"nearest":
        resize(x, scales, None)
    elif known is not None and (known >= 1).all():
        resize(x, scales, "floor")
    elif known is not None and (known <= 1).all():
        resize(x, scales, "ceil")
    else:
        one = upgrade.constant(1, np.float32)
        shrunk = resize(x, upgrade.add("Min", scales, one), "ceil")
        resize(shrunk, upgrade.add("Max", scales, one), "floor")


def _upsample(upgrade: Upgrade) -> None:
    """Before onnx 1.24, the converter leaves Resize at half_pixel."""
    x, *given = upgrade.node.input
    scales = given[0] if given else upgrade.constant(upgrade.attributes["scales"], np.float32)
    mode = upgrade.attributes.get("mode", b"nearest")
    if upgrade.opset == 10:
        upgrade.add("Resize", x, scales, mode=mode)
        return
    region = upgrade.constant([], np.float32) if upgrade.opset < 13 else ""
    placing = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    upgrade.add("Resize", x, region, scales, mode=mode, **placing)


def _group_normalization(upgrade: Upgrade) -> None:
    """Scale and bias go from one a group to one a channel. The converter can leave `stash_type` undefined."""
    x, *parameters = upgrade.node.input
    groups = upgrade.constant([upgrade.attributes["num_groups"]], np.int64)
    group_size = upgrade.add("Div", upgrade.add("Shape", x, start=1, end=2), groups)
    column, flat = upgrade.constant([-1, 1], np.int64), upgrade.constant([-1], np.int64)
    per_channel = [
        upgrade.add("Reshape", upgrade.add("Expand", upgrade.add("Reshape", p, column), group_size), flat)
        for p in parameters
    ]
    is_double = upgrade.facts.type_of(x).tensor_type.elem_type == TensorProto.DOUBLE
    stash_type = TensorProto.DOUBLE if is_double else None
    upgrade.add("GroupNormalization", x, *per_channel, stash_type=stash_type, **upgrade.attributes)


def half_pixel_rounding(node: NodeProto) -> bytes | None:
    """The rounding with which half_pixel picks what this Resize's tf_half_pixel_for_nn does, half a pixel on.

    It is empty if there is no such rounding, and None if the node has another mode.
    """
    given = {attribute.name: attribute.s for attribute in node.attribute}
    if given.get("coordinate_transformation_mode") != b"tf_half_pixel_for_nn":
        return None
    roundings = {b"floor": b"round_prefer_ceil", b"round_prefer_floor": b"ceil"}
    is_nearest = given.get("mode", b"nearest") == b"nearest"
    return roundings.get(given.get("nearest_mode", b"round_prefer_floor"), b"") if is_nearest else b""


def _half_pixel_resize(upgrade: Upgrade) -> None:
    """Opset 13 drops tf_half_pixel_for_nn. The converter refuses it."""
    rounding = half_pixel_rounding(upgrade.node)
    changes = {"coordinate_transformation_mode": "half_pixel", "nearest_mode": rounding}
    upgrade.add("Resize", *upgrade.node.input, **upgrade.attributes | changes)


def _scaled(upgrade: Upgrade, x: str, factor: str, default: float | None = None) -> str:
    number = upgrade.attributes[factor] if default is None else upgrade.attributes.get(factor, default)
    return upgrade.add("Mul", x, upgrade.constant(number, np.float32))


def _image_scaler(upgrade: Upgrade) -> None:
    scaled = _scaled(upgrade, upgrade.node.input[0], "scale", 1)
    if bias := upgrade.attributes.get("bias"):
        upgrade.add("Add", scaled, upgrade.constant(np.reshape(bias, (-1, 1, 1)), np.float32))


def _affine(upgrade: Upgrade) -> None:
    scaled = _scaled(upgrade, upgrade.node.input[0], "alpha", 1)
    upgrade.add("Add", scaled, upgrade.constant(upgrade.attributes.get("beta", 0), np.float32))


def _stretched(curve: str) -> Callable[[Upgrade], object]:
    return lambda up: _scaled(up, up.add(curve, _scaled(up, up.node.input[0], "beta")), "alpha")


# Experiments that onnx no longer knows, and that onnxruntime runs up to opset 9, in float32.
WITHDRAWN: dict[str, Callable[[Upgrade], object]] = {
    "Affine": _affine,
    "DynamicSlice": lambda upgrade: upgrade.add("Slice", *upgrade.node.input),
    "ImageScaler": _image_scaler,
    "ParametricSoftplus": _stretched("Softplus"),
    "Scale": lambda upgrade: _scaled(upgrade, upgrade.node.input[0], "scale", 1),
    "ScaledTanh": _stretched("Tanh"),
}
# By operator: the opset at which it changed, and how to get past that.
CORRECTIONS: dict[str, tuple[int, Callable[[Upgrade], object]]] = {
    **{op_type: (10, correction) for op_type, correction in WITHDRAWN.items()},
    "Clip": (11, _clip),
    "GroupNormalization": (21, _group_normalization),
    "Hardmax": (13, _softmax),
    "LogSoftmax": (13, _softmax),
    "Pad": (11, _pad),
    "Resize": (11, _resize),
    "Softmax": (13, _softmax),
    "Upsample": (10, _upsample),
}


def correction_for(node: NodeProto, old: int, new: int) -> Callable[[Upgrade], object] | None:
    if node.op_type == "Resize" and old < 13 <= new and half_pixel_rounding(node):
        return _half_pixel_resize
    since, correction = CORRECTIONS.get(node.op_type, (0, None))
    return correction if old < since <= new else None


def refuse_changes_of_meaning(node: NodeProto, facts: BodyFacts, old: int, new: int) -> None:
    """Raise for the nodes that the converter accepts although they would compute something else."""

    def crosses(version: int) -> bool:
        return old < version <= new

    if node.op_type == "Scan" and crosses(9):
        raise CannotConvertError(node, "it has a batch axis at opset 8 only")
    if node.op_type == "BatchNormalization" and crosses(14) and any(node.output[1:]):
        raise CannotConvertError(node, "its training outputs changed at opset 14")
    if node.op_type == "Dropout" and crosses(12) and any(map(facts.is_used, node.output[1:])):
        raise CannotConvertError(node, "its mask is used, and is defined only from opset 12")
