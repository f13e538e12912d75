"""Spellings that a target asks for, because the usual one trips its own fusions."""

from __future__ import annotations

import numpy as np

from rewriter import Constant, Unshared, Value, need, op

from . import lowering


@lowering("x * (half := (gate := Erf(_) + 1) * 0.5)", on_request=True)
def halve_gelu_input(x: Value, half: Unshared, gate: Value) -> Value:
    """Gelu halves x, not its gate."""
    return op.Mul(op.Mul(x, 0.5), gate)


@lowering("(Add | Mul)(x, row)", on_request=True)
def flatten_constant_row(x: Value, row: Constant, out: Value) -> Value:
    """A constant that runs along the last axis is a vector."""
    need(1 < row.rank <= x.rank and all(size == 1 for size in row.shape[:-1]), "it is no row")
    return op.like(out.producer, x, op.computed(np.ravel, row))
