"""What an older opset cannot say of a node, and the node at that opset once there is nothing of the kind.

Most of it follows from comparing two schemas. `opset_changes` has the rest.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto

from ..operators import Schema, is_standard, operand_attributes, schema_of, type_name
from ..targets.kernels import FIRST_OPSETS
from .nodes import Node, Value
from .opset_changes import CHANGES

_RESIZE_DETAILS = ("coordinate_transformation_mode", "nearest_mode", "cubic_coeff_a", "extrapolation_value")


class Spelling(NamedTuple):
    key: str
    attributes: dict[str, Any]
    operands: Sequence[Value | None]


def is_same_at(node: Node, opset: int) -> bool:
    schema = node.operator.schema
    return schema is None or schema.since <= opset or not is_standard(node.op)


def spelling_at(node: Node, opset: int) -> Spelling:
    """Right only where `gap_at` finds nothing. Defaults are written out, as they may differ."""
    key, attributes, operands = node.op, dict(node.attrs), node.inputs
    if key == "GridSample" and opset < 20:
        attributes["mode"] = {"linear": "bilinear", "cubic": "bicubic"}.get(attributes["mode"], "nearest")
    elif key == "RoiAlign" and opset < 16:
        del attributes["coordinate_transformation_mode"]
    elif key == "DFT" and opset < 20:
        axis = node.operand(2)
        attributes["axis"], operands = -2 if axis is None else axis.array.item(), operands[:2]
    elif key == "ScatterElements" and opset < 11:
        key = "Scatter"
    elif key == "Resize" and opset < 11:
        attributes = {name: value for name, value in attributes.items() if name not in _RESIZE_DETAILS}
        key, operands = "Resize" if opset == 10 else "Upsample", [operands[0], operands[-1]]
    old = schema_of(key, opset)
    known = {*node.operator.given, *(old.attribute_types if old else ())}
    return Spelling(key, {name: value for name, value in attributes.items() if name in known}, operands)


def gap_at(node: Node, opset: int) -> str | None:
    """What an older opset lacks of a node, in words."""
    if is_same_at(node, opset):
        return None
    for since, words, applies in CHANGES.get(node.op, ()):
        if opset < since <= node.operator.opset and applies(node):
            return f"{node.op} {words}"
    spelling = spelling_at(node, opset)
    if (old := schema_of(spelling.key, opset)) is None or old.source.deprecated:
        return node.op
    return next((f"{node.op} {words}" for words in _misfits(node, spelling, old, opset)), None)


def _misfits(node: Node, spelling: Spelling, old: Schema, opset: int) -> Iterator[str]:
    key, attributes, operands = spelling
    as_attributes = operand_attributes(key, opset)
    yield from (f"with {name}" for name in attributes if name not in old.attribute_types)
    if len(operands) > (1 + len(as_attributes) if as_attributes else old.max_inputs):
        assert node.operator.schema is not None
        yield f"with {node.operator.schema.source.inputs[len(operands) - 1].name}"
    for name, value in zip(as_attributes, operands[1:]):
        if value is not None and not _fits_attribute(value, old.attribute_types[name]):
            yield f"with this {name} as an operand"
    if len(node.outputs) > old.max_outputs:
        yield f"with {len(node.outputs)} results"
    operands = operands[:1] if as_attributes else operands
    for index in old.needed_inputs:
        if index < old.min_inputs and (index >= len(operands) or operands[index] is None):
            yield f"without {old.source.inputs[index].name}"
    bound: dict[str, int] = {}
    for values, formals in ((operands, old.source.inputs), (node.outputs, old.source.outputs)):
        for index, value in enumerate(values):
            if value is None or value.name == "":
                continue
            formal, dtype, kind = formals[min(index, len(formals) - 1)], value.dtype, value.facts.kind
            if kind in ("sequence", "optional"):
                if not any(name.startswith(kind[:3]) for name in formal.types):
                    yield f"on {kind}s"
            elif dtype and (
                f"tensor({type_name(dtype)})" not in formal.types or opset < FIRST_OPSETS.get((key, dtype), 0)
            ):
                yield f"on {type_name(dtype)}"
            elif dtype and formal.is_homogeneous and bound.setdefault(formal.type_str, dtype) != dtype:
                yield "on mixed types"


def _fits_attribute(value: Value, kind: int) -> bool:
    if value.tensor is None or value.tensor.size == 0:
        return False
    with np.errstate(over="ignore"):
        is_float = kind in (AttributeProto.FLOAT, AttributeProto.FLOATS)
        return not is_float or np.array_equal(value.array.astype("f"), value.array, equal_nan=True)
