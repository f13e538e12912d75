"""Recurrent layers."""

from __future__ import annotations

from ...dims import known
from ...graph.facts import Facts
from ...graph.nodes import Node
from ..registry import infers, ranked

_FIRST_STATE = 2  # after the three weights that every layer has come the bias and the lengths


@infers("GRU", "LSTM", "RNN")
def recurrent(node: Node, x: Facts, weights: Facts, recurrence: Facts, *others: Facts | None) -> list[Facts]:
    is_batch_first = node.attrs.get("layout", 0)
    steps, batch = ranked(x, 3)[:2][:: -1 if is_batch_first else 1]
    directions = 2 if node.attrs.get("direction") == "bidirectional" else 1
    hidden = node.attrs.get("hidden_size") or ranked(recurrence, 3)[2]
    state = (batch, directions, hidden) if is_batch_first else (directions, batch, hidden)
    for initial in others[_FIRST_STATE : _FIRST_STATE + 2]:
        if initial is not None and initial.shape is not None:
            for given, needed in zip(ranked(initial, 3), state):
                known().learn_equal(given, needed)
    shape = (batch, steps, *state[1:]) if is_batch_first else (steps, *state)
    return [Facts(x.dtype, shape), Facts(x.dtype, state), Facts(x.dtype, state)]
