"""numpy's basic indexing on an output, as in `logits[:, -1:]`. The text is parsed, and never evaluated."""

from __future__ import annotations

import re
from collections.abc import Sequence
from types import EllipsisType
from typing import NamedTuple, TypeAlias

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from ..errors import OptionError
from ..graph.facts import Shape
from ..operators import operand_attributes

Item: TypeAlias = int | slice | EllipsisType | None
END = 2**63 - 1
NEGATIVE_GATHER_OPSET = 11
_NUMBER = r"\s*([-+]?[0-9]{1,18})?\s*"
_SLICE = re.compile(f"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?")
_WORDS: dict[str, Item] = {"...": ..., "None": None}


class Step(NamedTuple):
    """An operator, with the integers that it takes beside its data."""

    op: str
    operands: tuple[int | list[int], ...]
    axis: int | None = None


def parse_index(text: str) -> tuple[str, list[Item]] | None:
    """The name ahead of the last brackets and the items in them, or None if the text does not end in any."""
    name, _, inside = text.rpartition("[")
    if not name or not inside.endswith("]"):
        return None
    return name, [_item(part.strip(), text) for part in inside[:-1].strip().removesuffix(",").split(",")]


def _item(part: str, text: str) -> Item:
    if part in _WORDS:
        return _WORDS[part]
    if part and re.fullmatch(_NUMBER, part):
        return int(part)
    if (match := _SLICE.fullmatch(part)) is None:
        raise OptionError(f"{part!r} in {text!r} is no whole number, slice, ... or None.")
    item = slice(*(None if number is None else int(number) for number in match.groups()))
    if item.step == 0:
        raise OptionError(f"The step of a slice cannot be 0, as it is in {text!r}.")
    return item


def indexing_steps(name: str, items: Sequence[Item], shape: Shape, opset: int) -> list[Step]:
    """What takes this part from a tensor of this shape."""
    spare = len(shape) - sum(isinstance(item, int | slice) for item in items)
    if spare < 0:
        raise OptionError(f"The index has more axes than {name!r}, which has {len(shape)}.")
    if items.count(...) > 1:
        raise OptionError(f"The index of {name!r} has more than one '...'.")
    whole = [each for item in items for each in ([slice(None)] * spare if item is ... else [item])]
    steps = []
    # From the last axis on, so that one which goes does not shift the others.
    for axis, item in reversed(list(enumerate(item for item in whole if item is not None))):
        if isinstance(item, slice):
            steps += _slicing(item, axis)
            continue
        assert isinstance(item, int)
        if isinstance(length := shape[axis], int) and not -length <= item < length:
            raise OptionError(f"Axis {axis} of {name!r} has length {length}, and so no index {item}.")
        if opset >= NEGATIVE_GATHER_OPSET:
            steps.append(Step("Gather", (item,), axis))
        else:
            steps += [*_slicing(slice(item, item + 1 or None), axis), Step("Squeeze", ([axis],))]
    kept = [item for item in whole if not isinstance(item, int)]
    if new_axes := [axis for axis, item in enumerate(kept) if item is None]:
        steps.append(Step("Unsqueeze", (new_axes,)))
    if operand_attributes("Slice", opset) and any(len(step.operands) > 3 for step in steps):
        raise OptionError(f"The index of {name!r} has a step, which a Slice at opset {opset} cannot take.")
    return steps or [Step("Identity", ())]


def _slicing(item: slice, axis: int) -> list[Step]:
    start, stop, step = item.start, item.stop, item.step or 1
    if step < 0:  # ONNX clamps these bounds otherwise than numpy does, so the axis is reversed first
        mirrored = slice(None if start is None else ~start, None if stop is None else ~stop, -step)
        return [Step("Slice", ([-1], [-END], [axis], [-1])), *_slicing(mirrored, axis)]
    if not start and stop is None and step == 1:
        return []
    bounds = [start or 0], [END if stop is None else stop], [axis]
    return [Step("Slice", bounds if step == 1 else (*bounds, [step]))]


def spelled(step: Step, source: str, result: str, opset: int) -> list[NodeProto]:
    """The step as nodes. The names of its constants begin with the source's."""
    if attributes := operand_attributes(step.op, opset):
        node = helper.make_node(step.op, [source], [result])
        node.attribute.extend(map(helper.make_attribute, attributes, step.operands))
        return [node]
    constants = {
        f"{source}_{index}": numpy_helper.from_array(np.array(numbers, np.int64))
        for index, numbers in enumerate(step.operands)
    }
    nodes = [helper.make_node("Constant", [], [name], value=tensor) for name, tensor in constants.items()]
    return [*nodes, helper.make_node(step.op, [source, *constants], [result], axis=step.axis)]
