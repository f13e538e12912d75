"""Loops that step through a sequence with a recurrent cell become RNN, GRU or LSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from onnx import TensorProto

from rewriter import Declined, Phase, Value, need, op, rule, static

from ..analysis.cuts import axis_of, piece_of
from ..analysis.repeats import is_all, only_number

_MAX_DEPTH = 6
Sum: TypeAlias = dict[
    Value | None, np.ndarray
]  # the matrix by which each value is multiplied; None is the bias
Results: TypeAlias = dict[Value, Value]


class Cell(NamedTuple):
    """The gates' arguments in the operator's order, each as its part from the input and that from the state."""

    op: str
    gates: list[tuple[Sum, Sum]]
    states: list[Value]  # the body's inputs that are the hidden state and, for an LSTM, the cell state


@rule(
    "Loop(trips, condition, *initial)",
    phase=Phase.POLISH,
    on_request=True,
    gives_up="Recurrent layers need a sequence and a batch that are not empty, and may hide a NaN in them.",
)
def fuse_recurrence(
    trips: Value, condition: Value | None, initial: list[Value], outs: list[Value]
) -> Results:
    """A loop of a recurrent cell over a sequence is RNN, GRU or LSTM."""
    body = outs[0].producer.subgraphs["body"]
    (trip, flag, *before), (goes_on, *after) = body.inputs, body.outputs
    starts = condition is None or only_number(condition) == 1
    need(starts and (goes_on is flag or only_number(goes_on) == 1), "it may stop early")
    need(len(trip.users) == 1 and trip.users[0].op == "Gather" and trip.rank == 0, "it reads no one sequence")
    step = trip.users[0].out
    sequence = step.producer.inputs[0]
    is_outer = op.is_available(sequence) and sequence not in body.inputs
    need(
        is_outer and sequence.rank == 3 and axis_of(step.producer) == 0, "it does not step through a sequence"
    )
    need(trips.contents == sequence.shape[:1], "it may not take the whole sequence")
    need(sequence.dtype == TensorProto.FLOAT, "it is not float32")
    cell = _cell(step, dict(zip(before, after)))
    hidden = after[before.index(cell.states[0])]
    need(all(each is hidden for each in after[len(before) :]), "it collects something else")
    width = static(cell.states[0].shape[-1])
    need(all(x.shape == (sequence.shape[1], width) for x in initial), "a state may be broadcast")
    need(
        all(x.shape[-1] == width for gate in cell.gates for part in gate for x in part.values()),
        "a gate is broadcast",
    )
    ordered = [initial[before.index(state)] for state in cell.states]
    states = [None if is_all(x, 0) else op.Unsqueeze(x, [0]) for x in ordered]
    attributes = {"hidden_size": width, "linear_before_reset": 1 if cell.op == "GRU" else None}
    operands = sequence, *_weights(cell, step, width), None, *states
    steps, *finals = op.node(cell.op, *operands, outputs=1 + len(states), **attributes)
    results = {outs[before.index(state)]: op.Squeeze(x, [0]) for state, x in zip(cell.states, finals)}
    return results | dict.fromkeys(outs[len(before) :], op.Squeeze(steps, [1]))


def _weights(cell: Cell, step: Value, width: int) -> list[Value]:
    parts = list(zip(*cell.gates))
    matrices = [np.hstack([gate[x] for gate in part]).T for part, x in zip(parts, (step, cell.states[0]))]
    biases = np.hstack([gate.get(None, np.zeros(width)) for part in parts for gate in part])
    return [op.constant(array[None], step.dtype) for array in (*matrices, biases)]


def _cell(step: Value, updates: dict[Value, Value]) -> Cell:
    def split(argument: Value, state: Value) -> tuple[Sum, Sum]:
        terms = _sum(argument, (step, state))
        need(step in terms and state in terms, "a gate does not read both the input and the state")
        return {x: terms[x] for x in terms if x is not state}, {state: terms[state]}

    if len(updates) == 1:
        ((state, new),) = updates.items()
        if new.op == "Tanh":
            return Cell("RNN", [split(_argument(new, "Tanh"), state)], [state])
        kept, renewed = _operands(new, "Add", lambda x: x.op == "Mul" and state in x.producer.inputs)
        _, update = _operands(kept, "Mul", lambda x: x is state)
        rest, candidate = _operands(renewed, "Mul", lambda x: x.op == "Sub")
        need(rest.producer.inputs[0].scalar == 1 and rest.producer.inputs[1] is update, "it is no GRU")
        gated, fed = _operands(_argument(candidate, "Tanh"), "Add", lambda x: x.op == "Mul")
        reset, recurrent = _operands(gated, "Mul", lambda x: x.op == "Sigmoid")
        gates = [split(_argument(gate, "Sigmoid"), state) for gate in (update, reset)]
        last = _sum(fed, (step,)), _sum(recurrent, (state,))
        need(step in last[0] and state in last[1], "it is no GRU")
        return Cell("GRU", [*gates, last], [state])
    need(len(updates) == 2, "it carries other values")
    state, memory = sorted(updates, key=lambda x: updates[x].op == "Add")
    squashed, output = _operands(updates[state], "Mul", lambda x: x.op == "Tanh")
    need(_argument(squashed, "Tanh") is updates[memory], "it is no LSTM")
    kept, renewed = _operands(updates[memory], "Add", lambda x: x.op == "Mul" and memory in x.producer.inputs)
    _, forget = _operands(kept, "Mul", lambda x: x is memory)
    candidate, admit = _operands(renewed, "Mul", lambda x: x.op == "Tanh")
    arguments = [
        *(_argument(gate, "Sigmoid") for gate in (admit, output, forget)),
        _argument(candidate, "Tanh"),
    ]
    return Cell("LSTM", [split(argument, state) for argument in arguments], [state, memory])


def _argument(value: Value, function: str) -> Value:
    need(value.op == function, "the cell has another activation")
    return value.producer.inputs[0]


def _operands(value: Value, kind: str, is_first: Callable[[Value], bool]) -> list[Value]:
    """Of a commutative operator, beginning with one that passes the test."""
    need(value.op == kind and any(map(is_first, value.producer.inputs)), "it is no cell that ONNX has")
    return sorted(value.producer.inputs, key=is_first, reverse=True)


def _sum(value: Value, sources: Sequence[Value], depth: int = _MAX_DEPTH) -> Sum:
    """The value as the sources times constant matrices, plus a bias."""
    if value.is_constant:
        need(value.rank and value.facts.size == value.shape[-1], "a bias is not one row")
        return {None: value.array.ravel()}
    need(depth and value.rank == 2, "a gate is no sum of products")
    node = value.producer
    if (piece := piece_of(value)) is not None and piece.axis == 1:
        whole = _sum(piece.source, sources, depth - 1)
        need(all(x.shape[-1] == piece.source.shape[1] for x in whole.values()), "a term is broadcast")
        return {x: array[..., static(piece.first) : static(piece.stop)] for x, array in whole.items()}
    terms: Sum = {}
    if node.op == "Add":
        addends = node.inputs
    elif node.op in ("MatMul", "Gemm") and node.inputs[0] in sources and node.inputs[1].rank == 2:
        is_plain = node.attrs.get("alpha", 1) == 1 and not node.attrs.get("transA")
        addends = node.inputs[2:] if node.operand(2) else []
        need(is_plain and (not addends or node.attrs["beta"] == 1), "a product is scaled or transposed")
        terms = {node.inputs[0]: node.inputs[1].array.T if node.attrs.get("transB") else node.inputs[1].array}
    else:
        raise Declined("a gate is no sum of products", value)
    for addend in addends:
        for x, array in _sum(addend, sources, depth - 1).items():
            need(x is None or x not in terms, "a value is multiplied twice")
            need(x not in terms or terms[x].shape == array.shape, "a bias is broadcast")
            terms[x] = terms[x] + array if x in terms else array
    return terms
