"""Loops and branches that need not be."""

import numpy as np

from rewriter import Phase, Value, need, op, rule

from ..analysis.repeats import only_number

_MAX_UNROLLED = 64  # nodes
_MAX_COMPARED_DEPTH = 6


@rule("If(*_)")
def drop_idle_choice(outs: list[Value]) -> list[Value | None]:
    """A result that both branches compute in the same way does not depend on the condition."""
    first, second = (outs[0].producer.subgraphs[name] for name in ("then_branch", "else_branch"))

    def hoisted(a: Value | None, b: Value | None, depth: int) -> Value | None:
        """The value outside the branches that is both `a` and `b`."""
        if a is b or a is None or b is None:
            return a if a is b and a not in first.opaque else None
        p, q = a.node, b.node
        if not depth or p is None or q is None or p.graph is not first or q.graph is not second:
            return None
        is_same = p.operator is q.operator and len(p.inputs) == len(q.inputs)
        is_single = len(p.outputs) == len(q.outputs) == 1
        if not (is_same and is_single) or not p.operator.is_pure or p.is_faulty or "::" in p.op:
            return None
        operands = []
        for x, y in zip(p.inputs, q.inputs):
            if (operand := hoisted(x, y, depth - 1)) is None and (x or y):
                return None
            operands.append(operand)
        result: Value = op.like(p, *operands)
        return result

    return [hoisted(a, b, _MAX_COMPARED_DEPTH) for a, b in zip(first.outputs, second.outputs)]


@rule("Loop(limit, condition, *carried)")
def bypass_idle_loop(
    limit: Value | None, condition: Value | None, carried: list[Value], outs: list[Value]
) -> dict[Value, Value]:
    """A carried value comes out as it went in if the body passes it on unchanged, or never runs."""
    body = outs[0].producer.subgraphs["body"]
    never_runs = (limit is not None and limit.bounds.high <= 0) or (
        condition is not None and only_number(condition) == 0
    )
    return {
        result: initial
        for result, initial, before, after in zip(outs, carried, body.inputs[2:], body.outputs[1:])
        if never_runs or _original(after) in (before, initial)
    }


@rule("Gather(stack, last, axis=0)")
def take_final_state(stack: Value, last: int, out: Value) -> Value | None:
    """The last of the states that a loop collects is the one that it ends with."""
    if stack.op != "Loop" or last != -1:
        return None
    loop = stack.producer
    results, carried = loop.subgraphs["body"].outputs[1:], len(loop.inputs) - 2
    place = loop.outputs.index(stack)
    need(place >= carried and results[place] in results[:carried], "what is collected is not carried")
    state = loop.outputs[results.index(results[place])]
    need(state.name != "" and out.producer.inputs[1].rank == 0, "the state is omitted, or the axis stays")
    return state


def _original(output: Value) -> Value:
    """A body returns what it did not compute through an Identity."""
    return output.producer.inputs[0] if output.op == "Identity" else output


# Early, since a body cannot be copied once its arithmetic on dims awaits planning.
@rule("Loop(trips, condition, *carried)", phase=Phase.FIRST)
def unroll_loop(trips: int, condition: Value | None, carried: list[Value], outs: list[Value]) -> list[Value]:
    """A short loop with a constant number of trips is written out."""
    body = outs[0].producer.subgraphs["body"]
    counter, flag = body.inputs[:2]
    starts = condition is None or only_number(condition) == 1
    need(
        starts and (_original(body.outputs[0]) is flag or only_number(body.outputs[0]) == 1),
        "it may stop early",
    )
    nodes, scanned = list(body.walk()), len(outs) - len(carried)
    need(0 < trips * max(len(nodes) + scanned, 1) <= _MAX_UNROLLED, "it is too long, or never runs")
    need(all(node.operator.is_pure for node in nodes), "copies of a random operator would repeat its draws")
    rounds = []
    for trip in range(trips):
        index, going = (
            op.constant(np.full(value.shape, number), value.dtype)
            for value, number in ((counter, trip), (flag, 1))
        )
        _, *results = op.inline(body, index, going, *carried)
        carried = results[: len(carried)]
        rounds.append(results[len(carried) :])
    stacks = [op.Concat(*(op.Unsqueeze(value, [0]) for value in values), axis=0) for values in zip(*rounds)]
    return [*carried, *stacks]
