"""Tells rounding from a fault where a model magnifies rounding, as a quantized or a chaotic one does.

Both models are cut at the values that they share around each changed node. Every piece is fed the original's
values, so no error travels beyond the piece that made it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, helper

from ..graph.bundle import Bundle
from ..graph.protos import nested, without_weights
from ..graph.tensors import LazyTensor, Tensor
from ..running.comparison import Difference, compare_by_element, worst
from ..running.runtime import Feed, run_once
from .result import Status

FLOAT_TYPES = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)  # that onnxruntime gives to numpy
NOISE_FACTOR = 4  # how much more than a nudge to its operands the rounding of a piece may do
MAX_NOISE = 0.1  # beyond it, a fault could hide in the noise
_GIVEN = "given by verification: "


def judge_in_steps(
    original: Bundle, other: Bundle, feed: Feed, floats: Collection[str]
) -> tuple[Status, str]:
    """`floats` names the original's values that are of `FLOAT_TYPES`. Raises RunError."""
    cuts = _cuts(original.proto.graph, other.proto.graph, floats)
    recorded = run_once(_exposed(original, cuts), feed)
    given = {name: recorded[name] for name in cuts}
    feed = {**feed, **{_GIVEN + name: value for name, value in given.items()}}
    pieces = _in_pieces(original, given)
    expected = run_once(pieces, feed)
    differences = _differences(expected, run_once(_in_pieces(other, given), feed))
    suspects = {name: difference for name, difference in differences.items() if difference.excess > 0}
    if not suspects:
        return "equal", f"no step is off by more than {worst(differences)[1].error:.2g}"
    noise = _differences(
        expected, run_once(_with_nudged_weights(pieces), {k: _nudged(v) for k, v in feed.items()})
    )
    for name, difference in suspects.items():
        if difference.error > NOISE_FACTOR * noise[name].error or math.isinf(difference.error):
            return "different", f"it starts at {name!r}, with {difference.description}"
    name, difference = worst(suspects)
    if difference.error > MAX_NOISE:
        return "unchecked", f"rounding alone moves {name!r} by {noise[name].error:.2g}"
    return "equal", "no step is off by more than rounding its operands would explain"


def _differences(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> dict[str, Difference]:
    return {name: compare_by_element(value, actual[name]) for name, value in expected.items()}


def _cuts(original: GraphProto, other: GraphProto, floats: Collection[str]) -> list[str]:
    ours, theirs = _recipes(original), _recipes(other)
    near_changes = {
        name
        for graph in (original, other)
        for node in graph.node
        if any(ours.get(result) != theirs.get(result) for result in node.output)
        for name in (*node.input, *node.output)
    }
    return [name for name in ours if name in theirs and name in near_changes and name in floats]


def _recipes(graph: GraphProto) -> dict[str, Hashable]:
    """How each value is computed."""
    nodes = [node for node in graph.node if node.op_type != "Constant"]
    computed = {name for node in nodes for name in node.output}
    return {
        name: (
            node.op_type,
            *((operand, operand in computed) for operand in node.input),
            *(attribute.SerializeToString() for attribute in node.attribute),
        )
        for node in nodes
        for name in node.output
        if name
    }


def _exposed(bundle: Bundle, names: Collection[str]) -> Bundle:
    """A copy in which these values are the first outputs."""
    bundle = without_weights(bundle)
    graph = bundle.proto.graph
    outputs = dict.fromkeys([*names, *(info.name for info in graph.output)])
    declared = {info.name: info for info in graph.output}
    del graph.output[:]
    graph.output.extend(declared.get(name) or helper.make_empty_tensor_value_info(name) for name in outputs)
    return bundle


def _in_pieces(bundle: Bundle, given: Mapping[str, np.ndarray]) -> Bundle:
    """A copy in which these values are outputs, and their users read new inputs instead."""
    bundle = _exposed(bundle, given)
    graph = bundle.proto.graph
    for body in nested(graph):
        for node in body.node:
            node.input[:] = [_GIVEN + name if name in given else name for name in node.input]
    for name, value in given.items():
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        graph.input.append(helper.make_tensor_value_info(_GIVEN + name, dtype, [None] * value.ndim))
    return bundle


def _with_nudged_weights(bundle: Bundle) -> Bundle:
    def compute(tensor: Tensor) -> np.ndarray:
        return _nudged(tensor.array())

    held = {
        key: LazyTensor(tensor.dtype, tensor.shape, functools.partial(compute, tensor))
        for key, tensor in bundle.held.items()
        if tensor.dtype in FLOAT_TYPES
    }
    return Bundle(bundle.proto, bundle.held | held)


def _nudged(value: Any) -> Any:
    """Floats move up or down by a unit in the last place. Whole numbers, as in a mask, stay."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    directions = np.where(np.random.default_rng(0).integers(2, size=value.shape, dtype=bool), np.inf, -np.inf)
    with np.errstate(all="ignore"):
        return np.where(value == np.round(value), value, np.nextafter(value, directions.astype(value.dtype)))
