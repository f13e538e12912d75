"""Rectifiers that have a slope below zero."""

from __future__ import annotations

import numpy as np

from rewriter import Constant, Phase, Unshared, Value, need, op, rule

from ..analysis.formulas import ROUNDING
from ..analysis.observers import need_no_sign_of_zero

_ABOVE = "(above := Relu(x) | Max(x, 0))"
_LEAK = "(leak := (below := Relu(-x | x * -1) | Min(x, 0) | Clip(x, None, 0)) * slope)"
_SPELLINGS = (
    f"{_ABOVE} + {_LEAK}",
    f"{_ABOVE} - {_LEAK}",
    "Where((Greater | GreaterOrEqual)(x, 0), x, leak := x * slope)",
    "Where((Less | LessOrEqual)(x, 0), leak := x * slope, x)",
)


def _slopes(x: Value, slope: Value, below: Value | None, out: Value) -> np.ndarray:
    """By what the negative elements of x are multiplied."""
    need(x.dtype in ROUNDING and out.shape == x.shape, "it is not float32 or float16, or x is broadcast")
    need(np.isfinite(slope.array).all(), "a slope is not finite")
    need_no_sign_of_zero(out)
    is_negated = (out.op == "Sub") != (below is not None and below.op == "Relu")
    return -slope.array if is_negated else slope.array


@rule(*_SPELLINGS, "Max(x, leak := x * slope)", group="activations", phase=Phase.FUSE)
def fuse_leaky_relu(x: Value, slope: Constant, leak: Unshared, below: Unshared | None, out: Value) -> Value:
    """x above zero, and a multiple of x below, is LeakyRelu."""
    need(slope.facts.size == 1 and op.has("LeakyRelu"), "there are several slopes, or no LeakyRelu")
    alpha = _slopes(x, slope, below, out).item()
    need(out.op != "Max" or 0 < alpha <= 1, "the larger of the two is not the rectified one")
    return op.LeakyRelu(x, alpha=alpha)


@rule(*_SPELLINGS, group="activations", phase=Phase.FUSE, on_request=True)
def fuse_prelu(x: Value, slope: Constant, leak: Unshared, below: Unshared | None, out: Value) -> Value:
    """x above zero, and x times a slope for each channel below, is PRelu."""
    slopes = _slopes(x, slope, below, out)
    # With the full rank, no runtime can take a vector of slopes for one along axis 1.
    return op.PRelu(x, op.constant(slopes.reshape((1,) * (x.rank - slope.rank) + slopes.shape)))


# PRelu is on request only, as one kernel of it takes several times as long as even the longest spelling.
@rule(*_SPELLINGS, group="activations", phase=Phase.FUSE)
def rectify_by_maximum(
    x: Value, slope: Constant, leak: Unshared, below: Unshared | None, out: Value
) -> Value:
    """With slopes of at most 1, a parametric rectifier is the larger of x and x times the slope."""
    slopes = _slopes(x, slope, below, out)
    need((slopes <= 1).all() and slopes.all(), "a slope is above 1, or makes NaN of infinity")
    return op.Max(x, op.Mul(x, op.constant(slopes)))
