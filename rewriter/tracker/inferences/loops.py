"""Operators that run a body again and again."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ...dims import Knowledge, Size, maximum
from ...graph.facts import BOOL, INT64, UNKNOWN, Bounds, Facts
from ...graph.nodes import Graph, Node
from ..bounds import LARGEST_DIM, range_of
from ..fallback import stored_facts
from ..intervals import ONE
from ..joining import VARYING, instantiated, join, type_only
from ..registry import CannotRun, fresh, infers_with_subgraphs, positive_axis, subgraph_of
from ..tracker import Tracker

MAX_ROUNDS = 4  # of the search for a loop's fixed point


def _fixed_point(
    tracker: Tracker, body: Graph, before: list[Facts], state: list[Facts], after: list[Facts]
) -> tuple[list[Facts], list[Facts]]:
    """What holds for the carried values in every round, and the facts of the body's other outputs."""
    rounds = MAX_ROUNDS if tracker.may_repeat else 0
    with tracker.repeating():
        for _ in range(rounds):
            outputs = tracker.track_subgraph(body, [*before, *state, *after])
            widened = [_widened(old, new, body.knowledge) for old, new in zip(state, outputs)]
            if widened == state:
                return state, outputs[len(state) :]
            state = widened
        state = [type_only(facts) for facts in state]
        return state, tracker.track_subgraph(body, [*before, *state, *after])[len(state) :]


def _widened(old: Facts, new: Facts, inside: Knowledge) -> Facts:
    joined = join(old, new, lambda a, b: a if inside.resolve(a) == inside.resolve(b) else VARYING)
    return joined if joined == old else _without_bounds(joined)


def _without_bounds(facts: Facts) -> Facts:
    """Bounds could grow for ever."""
    return facts._replace(bounds=None, element=facts.element and _without_bounds(facts.element))


def _stacked(body: Graph, index: int, facts: Facts, count: Size, axis: int = 0) -> Facts:
    """The output of the body at `index`, stacked over `count` rounds."""
    shape = facts.shape
    if shape is not None and not count > 0:
        # After no round at all, onnxruntime makes up a shape from the declared one.
        declared = body.declared_outputs[index].type.tensor_type
        if not declared.HasField("shape") or len(declared.shape.dim) != len(shape):
            return Facts(facts.dtype)
        shape = tuple(
            size if size == dim.dim_value else VARYING for size, dim in zip(shape, declared.shape.dim)
        )
    if shape is not None:
        axis = positive_axis(axis, len(shape) + 1)
        shape = (*shape[:axis], count, *shape[axis:])
    return instantiated(Facts(facts.dtype, shape, bounds=facts.bounds))


@infers_with_subgraphs("Loop")
def loop(
    tracker: Tracker, node: Node, limit: Facts | None = None, condition: Facts | None = None, *carried: Facts
) -> list[Facts]:
    body = subgraph_of(node, "body", len(node.outputs) + 1)
    if len(body.inputs) != len(carried) + 2 or len(carried) > len(node.outputs):
        raise CannotRun(f"its body and its results do not fit {len(carried)} carried values")
    # onnxruntime passes these two as scalars or as vectors, whichever the body declares.
    counter_shape, flag_shape = ((1,) * bool(stored_facts(value).rank) for value in body.inputs[:2])
    counter = Facts(INT64, counter_shape, bounds=Bounds(0, LARGEST_DIM, False))
    starts = condition is None or range_of(condition) == ONE
    flag = Facts(BOOL, flag_shape, bounds=ONE if starts else None)
    (flag, *state), scanned = _fixed_point(tracker, body, [counter], [flag, *carried], [])
    most = limit.contents[0] if limit is not None and limit.contents else None
    most = None if most is None else maximum(most, 0)
    if most is not None and range_of(flag) == ONE:
        count = most
    else:
        count = fresh(int(starts and (limit is None or range_of(limit).low > 0)), most) if scanned else 0
    stacks = [_stacked(body, 1 + len(state) + index, facts, count) for index, facts in enumerate(scanned)]
    return [*map(instantiated, state), *stacks]


@infers_with_subgraphs("Scan")
def scan(tracker: Tracker, node: Node, *operands: Facts) -> list[Facts]:
    if node.operator.opset < 9:  # its operands have a batch axis
        return tracker.track_blindly(node)
    body = subgraph_of(node, "body", len(node.outputs))
    state_count = len(operands) - node.attrs.get("num_scan_inputs", 0)
    if not 0 <= state_count < len(operands) or state_count > len(node.outputs):
        raise CannotRun("num_scan_inputs does not fit its operands")
    slices, lengths = [], []
    for x, axis in zip(operands[state_count:], _padded(node.attrs.get("scan_input_axes", ()))):
        shape = x.shape
        if shape is not None:
            axis = positive_axis(axis, len(shape))
            lengths.append(shape[axis])
            shape = shape[:axis] + shape[axis + 1 :]
        slices.append(Facts(x.dtype, shape, bounds=x.bounds))
    state, scanned = _fixed_point(tracker, body, [], list(operands[:state_count]), slices)
    count = lengths[0] if lengths else fresh()
    axes = _padded(node.attrs.get("scan_output_axes", ()))
    stacks = [_stacked(body, state_count + i, facts, count, next(axes)) for i, facts in enumerate(scanned)]
    return [*map(instantiated, state), *stacks]


def _padded(axes: Sequence[int]) -> itertools.chain[int]:
    return itertools.chain(axes, itertools.repeat(0))


@infers_with_subgraphs("SequenceMap")
def sequence_map(tracker: Tracker, node: Node, *operands: Facts) -> list[Facts]:
    inputs = [x if x.kind == "tensor" else x.element or UNKNOWN for x in operands]
    outputs = tracker.track_subgraph(subgraph_of(node, "body", len(node.outputs)), inputs)
    items = operands[0].items
    return [
        instantiated(Facts(kind="sequence", element=x, items=None if items is None else (x,) * len(items)))
        for x in outputs
    ]
