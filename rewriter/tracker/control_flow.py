"""Operators with subgraphs. What is learned inside one, and the dims that are born there, stay inside."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..dims import Dim, Kind, Knowledge, Size, known, maximum
from ..graph.facts import BOOL, INT64, UNKNOWN, Bounds, Facts
from ..graph.nodes import Graph, Node
from .bounds import LARGEST_DIM, range_of
from .fallback import infer_unknown, stored_facts
from .joining import VARYING, instantiated, join, type_only, with_dims
from .registry import CannotRun, fresh, positive_axis

if TYPE_CHECKING:
    from .tracker import Tracker

LOOK_AHEAD = 60  # nodes behind an If that are tried with each branch's results
MAX_ROUNDS = 4  # of the search for a loop's fixed point
MAX_REPEAT_DEPTH = 2  # nested deeper than this, nothing is tracked twice: that would take exponential time
_TRUE, _FALSE = Bounds(1, 1, False), Bounds(0, 0, False)


def infer_subgraphs(tracker: Tracker, node: Node, operands: Sequence[Facts | None]) -> list[Facts]:
    """Tracks the node's subgraphs, and gives the facts of its results."""
    is_batched_scan = node.op == "Scan" and node.operator.opset < 9
    infer = None if is_batched_scan else _INFERENCES.get(node.op)
    if infer is not None:
        return infer(tracker, node, *operands)
    track_blindly(tracker, node)
    return infer_unknown(node)


def track_blindly(tracker: Tracker, node: Node) -> None:
    """Track the subgraphs without knowing what they are called with."""
    for graph in node.subgraphs.values():
        _track(tracker, graph, [stored_facts(value) for value in graph.inputs])


def _track(tracker: Tracker, graph: Graph, inputs: Sequence[Facts] = ()) -> list[Facts]:
    """The facts of the graph's outputs, with VARYING for the dims that mean nothing outside."""
    if len(inputs) != len(graph.inputs):
        raise CannotRun(f"its subgraph has {len(graph.inputs)} inputs, not {len(inputs)}")
    inner = graph.knowledge = Knowledge(known())
    with tracker.inside(graph, may_not_run=True):
        for value, facts in zip(graph.inputs, inputs):
            value.update(instantiated(facts))
        version = inner.version
        tracker.track_nodes(graph)
        if inner.version != version:
            tracker.restate(graph)

        def exported(size: Size) -> Size:
            candidates = (inner.resolve(size), size)
            return next((dim for dim in candidates if not _is_local(dim, inner)), VARYING)

        return [with_dims(value.facts, exported) for value in graph.outputs]


def _is_local(size: Size, knowledge: Knowledge) -> bool:
    return isinstance(size, Dim) and not size.symbols.isdisjoint(knowledge.born)


def _subgraph(node: Node, name: str, output_count: int) -> Graph:
    graph = node.subgraphs.get(name)
    if graph is None or len(graph.outputs) != output_count:
        raise CannotRun(f"it needs a {name} with {output_count} outputs")
    return graph


def _if(tracker: Tracker, node: Node, condition: Facts) -> list[Facts]:
    branches = [_subgraph(node, name, len(node.outputs)) for name in ("then_branch", "else_branch")]
    tracker.taken_branches.pop(node, None)
    taken = {_TRUE: 0, _FALSE: 1}.get(range_of(condition))
    if taken is not None:
        _track(tracker, branches[1 - taken])
    else:
        results = [_track(tracker, branch) for branch in branches]
        taken = _only_viable_branch(tracker, node, branches, results)
        if taken is None:
            return _joined_branches(branches, results)
    branch = tracker.taken_branches[node] = branches[taken]
    branch.knowledge = known()
    with tracker.inside(branch):
        tracker.track_nodes(branch)
    return [value.facts for value in branch.outputs]


def _joined_branches(branches: list[Graph], results: list[list[Facts]]) -> list[Facts]:
    first, second = (branch.knowledge for branch in branches)

    def common(a: Size, b: Size) -> Size:
        """A branch may know a dim as a number that the other knows by name."""
        if a == b or (_is_polynomial(a) and second.resolve(a) == b):
            return a
        return b if _is_polynomial(b) and first.resolve(b) == a else VARYING

    return [instantiated(join(a, b, common)) for a, b in zip(*results)]


def _is_polynomial(size: Size) -> bool:
    """A quotient or a broadcast has a value only in the branch that computes it."""
    return isinstance(size, int) or all(atom.kind is Kind.SYMBOL for atom in size.atoms)


def _only_viable_branch(
    tracker: Tracker, node: Node, branches: list[Graph], results: list[list[Facts]]
) -> int | None:
    """The branch to take if the nodes that follow cannot run on the other one's results."""
    differ_in_rank = any(a.rank != b.rank and None not in (a.rank, b.rank) for a, b in zip(*results))
    is_nested = any(inner.subgraphs for branch in branches for inner in branch.nodes)
    if not differ_in_rank or is_nested or tracker.repeat_depth >= MAX_REPEAT_DEPTH:
        return None
    viable = [index for index in (0, 1) if not _fails_later(tracker, node, branches[index], results[index])]
    return viable[0] if len(viable) == 1 else None


def _fails_later(tracker: Tracker, node: Node, branch: Graph, results: list[Facts]) -> bool:
    assert node.graph is not None
    nodes = node.graph.nodes
    start = nodes.index(node) + 1
    trial = Graph(branch.proto, node.graph)
    trial.knowledge = Knowledge(branch.knowledge)
    with tracker.inside(trial, may_not_run=True), tracker.repeating(levels=MAX_REPEAT_DEPTH):
        for value, facts in zip(node.outputs, results):
            value.update(instantiated(facts))
        for later in itertools.islice(nodes, start, start + LOOK_AHEAD):
            if later.graph is not None:
                tracker.track_node(later)  # the pass that is under way derives these facts again
                if _fails(tracker, later):
                    return True
    return False


def _fails(tracker: Tracker, node: Node) -> bool:
    branch = tracker.taken_branches.get(node)
    inner = [] if branch is None else branch.nodes
    return node.is_faulty or any(part.graph is not None and _fails(tracker, part) for part in inner)


def _fixed_point(
    tracker: Tracker, body: Graph, before: list[Facts], state: list[Facts], after: list[Facts]
) -> tuple[list[Facts], list[Facts]]:
    """What holds for the carried values in every round, and the facts of the body's other outputs."""
    rounds = MAX_ROUNDS if tracker.repeat_depth < MAX_REPEAT_DEPTH else 0
    with tracker.repeating(levels=1):
        for _ in range(rounds):
            outputs = _track(tracker, body, [*before, *state, *after])
            widened = [_widened(old, new, body.knowledge) for old, new in zip(state, outputs)]
            if widened == state:
                return state, outputs[len(state) :]
            state = widened
        state = [type_only(facts) for facts in state]
        return state, _track(tracker, body, [*before, *state, *after])[len(state) :]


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


def _loop(
    tracker: Tracker, node: Node, limit: Facts | None = None, condition: Facts | None = None, *carried: Facts
) -> list[Facts]:
    body = _subgraph(node, "body", len(node.outputs) + 1)
    if len(body.inputs) != len(carried) + 2 or len(carried) > len(node.outputs):
        raise CannotRun(f"its body and its results do not fit {len(carried)} carried values")
    # onnxruntime passes these two as scalars or as vectors, whichever the body declares.
    counter_shape, flag_shape = ((1,) * bool(stored_facts(value).rank) for value in body.inputs[:2])
    counter = Facts(INT64, counter_shape, bounds=Bounds(0, LARGEST_DIM, False))
    starts = condition is None or range_of(condition) == _TRUE
    flag = Facts(BOOL, flag_shape, bounds=_TRUE if starts else None)
    (flag, *state), scanned = _fixed_point(tracker, body, [counter], [flag, *carried], [])
    most = limit.contents[0] if limit is not None and limit.contents else None
    most = most and maximum(most, 0)
    if most is not None and range_of(flag) == _TRUE:
        count = most
    else:
        count = fresh(int(starts and (limit is None or range_of(limit).low > 0)), most) if scanned else 0
    stacks = [_stacked(body, 1 + len(state) + index, facts, count) for index, facts in enumerate(scanned)]
    return [*map(instantiated, state), *stacks]


def _scan(tracker: Tracker, node: Node, *operands: Facts) -> list[Facts]:
    body = _subgraph(node, "body", len(node.outputs))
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


def _sequence_map(tracker: Tracker, node: Node, *operands: Facts) -> list[Facts]:
    inputs = [x if x.kind == "tensor" else x.element or UNKNOWN for x in operands]
    outputs = _track(tracker, _subgraph(node, "body", len(node.outputs)), inputs)
    items = operands[0].items
    return [
        instantiated(Facts(kind="sequence", element=x, items=None if items is None else (x,) * len(items)))
        for x in outputs
    ]


_INFERENCES: dict[str, Callable[..., list[Facts]]] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
    "SequenceMap": _sequence_map,
}
