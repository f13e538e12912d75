"""Recurrent layers, with initial states that are zero or nearly so."""

import numpy as np

from .. import ops
from ..builder import Builder
from ..sizes import Shape, in_each_run, is_static
from ..value import FLOAT32, INT32, Value
from .registry import motif

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def initial_state(g: Builder, shape: Shape) -> Value | None:
    directions, _, hidden = shape
    stored = np.zeros(shape if is_static(*shape) else (directions, 1, hidden))
    stored.flat[-1] = g.near(0, 0.5, -0.0)
    match g.randrange(6):
        case 0:
            return g.choice([None, g.tensor(FLOAT32, shape)])
        case 1 | 2:
            return ops.filled(g, shape, g.near(0, 1), FLOAT32)
    state = g.constant(stored, FLOAT32)
    return state if state.shape == shape else ops.expand(state, shape)


@motif()
def recurrent_layer(g: Builder) -> None:
    name, direction = g.choice(list(GATES)), g.choice([None, "reverse", "bidirectional"])
    length, batch, width, hidden = g.dim(), g.dim(), g.randint(1, 3), g.randint(1, 3)
    g.require(lambda *sizes: min(sizes) > 0, length, batch)
    directions, rows = 1 + (direction == "bidirectional"), GATES[name] * hidden
    x = g.input(FLOAT32, (length, batch, width), tame=True)
    weights = [g.weight(FLOAT32, (directions, rows, size)) for size in (width, hidden)]
    bias = g.weight(FLOAT32, (directions, 2 * rows)) if g.chance(0.5) else None
    lengths = None
    if g.chance(0.3):
        feeds = [
            g.numbers.integers(0, most + 1, count) for most, count in zip(*map(in_each_run, (length, batch)))
        ]
        lengths = g.input(INT32, (batch,), feeds=feeds)
    state = (directions, batch, hidden)
    states = [initial_state(g, state) for _ in range(2 if name == "LSTM" else 1)]
    kinds = [(FLOAT32, (length, *state)), *[(FLOAT32, state)] * g.randint(0, len(states))]
    reset = {"linear_before_reset": g.randrange(2)} if name == "GRU" else {}
    g.results(
        name, [x, *weights, bias, lengths, *states], kinds, hidden_size=hidden, direction=direction, **reset
    )
