"""Softplus and LogSoftmax spelled out, on values near the sizes at which Exp overflows or vanishes."""

import math

from .. import ops
from ..builder import Builder
from ..value import BOOL, Value
from .composites import same
from .layout import any_axis
from .registry import motif


def widened(g: Builder, x: Value) -> Value:
    return x * g.choice([8, 64]) if g.chance(0.4) else x


def log_of_one_plus_exp(g: Builder, x: Value) -> Value:
    return g.unary("Log", g.maybe_shared(g.maybe_shared(g.unary("Exp", x)) + 1))


@motif(2)
def softplus(g: Builder) -> None:
    x = widened(g, g.pick(kinds="f", exact=g.chance(0.7)))
    match g.randrange(3):
        case 0:
            log_of_one_plus_exp(g, g.unary("Clip", x, max=g.choice([5, 11, 12, 88, 89, None])))
        case 1:
            is_large = g.elementwise(g.near("Greater", "Less"), x, g.choice([20, 20, 17, 5, 0]))
            g.elementwise("Where", is_large, same(g, x), g.unary("Softplus", x))
        case _:
            magnitude = g.unary(g.near("Abs", "Relu"), same(g, x))
            exponent = -magnitude if g.near(True, False) else magnitude
            rest = g.unary("Softplus", exponent) if g.chance(0.5) else log_of_one_plus_exp(g, exponent)
            (g.unary("Relu", x) if g.chance(0.5) else g.elementwise("Max", x, 0)) + rest


@motif()
def log_softmax(g: Builder) -> None:
    x = widened(g, g.pick(kinds="f", exact=True))
    axes = [g.choice([-1, any_axis(g, x)])]
    is_masked = g.chance(0.25)
    if is_masked:
        x = g.elementwise("Where", g.tensor(BOOL, x.shape), x, g.constant(-math.inf, x.dtype))
    # A maximum over -inf is well defined, though one over NaN is not.
    was_tame, x.tame = x.tame, x.tame or is_masked
    try:
        peak = ops.reduce(g.near("ReduceMax", "ReduceMin"), x, g.near(axes, [0]), g.near(True, False))
    finally:
        x.tame = was_tame
    peak.tame = was_tame
    if g.chance(0.2):
        peak = g.elementwise("Max", peak, g.constant(g.near(-math.inf, 0), x.dtype))
    shifted = same(g, x) - peak
    total = ops.reduce("ReduceSum", g.maybe_shared(g.unary("Exp", shifted)), axes, g.near(True, False))
    g.near(shifted, x) - g.unary("Log", g.maybe_shared(total))


@motif()
def log_of_bounded_softmax(g: Builder) -> None:
    x, limit = widened(g, g.pick(kinds="f")), g.choice([1, 5, 22, 23, 60])
    x = (
        g.unary("Tanh", x) * limit
        if g.chance(0.5)
        else g.unary("Clip", x, min=g.near(-limit, None), max=limit)
    )
    g.unary("Log", g.maybe_shared(ops.softmax(x, any_axis(g, x))))
