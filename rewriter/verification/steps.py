"""Cuts two models at the values that they share around each changed node.

Every piece is fed the original's values, so no error travels beyond the piece that made it.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, helper

from ..graph.protos import nested
from ..running.comparison import Difference, compare_by_element, differences
from ..running.runtime import Feed, Staged

_GIVEN = "given by verification: "


class Pieces(NamedTuple):
    pieces: Staged  # of the original, whose outputs are the results of the steps
    feed: Feed
    differences: dict[str, Difference]


def compare_steps(original: Staged, other: Staged, feed: Feed, floats: Collection[str]) -> Pieces:
    """`floats` names the original's values at which it may be cut. Raises RunError."""
    cuts = _cuts(original.proto.graph, other.proto.graph, floats)
    [recorded] = _exposed(original, cuts).run([feed])
    given = {name: recorded[name] for name in cuts}
    feed = {**feed, **{_GIVEN + name: value for name, value in given.items()}}
    pieces = _in_pieces(original, given)
    [expected], [actual] = pieces.run([feed]), _in_pieces(other, given).run([feed])
    return Pieces(pieces, feed, differences(expected, actual, compare_by_element))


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


def _exposed(model: Staged, names: Collection[str]) -> Staged:
    """A copy in which these values are the first outputs."""
    model = model.copy()
    graph = model.proto.graph
    outputs = dict.fromkeys([*names, *(info.name for info in graph.output)])
    declared = {info.name: info for info in graph.output}
    del graph.output[:]
    graph.output.extend(declared.get(name) or helper.make_empty_tensor_value_info(name) for name in outputs)
    return model


def _in_pieces(model: Staged, given: Mapping[str, np.ndarray]) -> Staged:
    """A copy in which these values are outputs, and their users read new inputs instead."""
    model = _exposed(model, given)
    graph = model.proto.graph
    for body in nested(graph):
        for node in body.node:
            node.input[:] = [_GIVEN + name if name in given else name for name in node.input]
    for name, value in given.items():
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        graph.input.append(helper.make_tensor_value_info(_GIVEN + name, dtype, value.shape))
    return model
