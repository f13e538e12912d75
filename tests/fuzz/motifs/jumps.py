"""Operators that turn a difference in the last place into a large one."""

import numpy as np
from onnx import TensorProto

from ..builder import Builder, need
from ..value import BOOL, FLOAT32, INT32, INT64, Value
from .control import branch, condition
from .registry import motif


def jump(g: Builder, x: Value, is_exact: bool = False) -> Value:
    """The builder keeps such operators away from rounded values, so it must not see `x` as one."""
    need(x.tame and x.is_float)
    tolerance, x.tolerance = x.tolerance, 0
    try:
        match g.randrange(4):
            case 0:
                y = g.node("Cast", [x], x.shape, INT32, to=TensorProto.INT32)
            case 1:
                y = g.node(g.choice(["Greater", "Less"]), [x, g.constant(1, x.dtype)], x.shape, BOOL)
            case _:
                y = g.unary(g.choice(["Floor", "Ceil", "Round", "Sign"]), x)
    finally:
        x.tolerance = tolerance
    y.tolerance = 0 if is_exact else tolerance
    return y


@motif(2)
def jump_behind_rounding(g: Builder) -> None:
    """The result may differ only where noise in the original's last places moves it too."""
    need(x := g.find(lambda value: value.is_float and value.tolerance))
    g.scope.values.remove(y := jump(g, x))  # later nodes would take it for a size or an index
    if len(g.scopes) == 1:
        g.scope.values.append(y)


@motif(2)
def whole_number_by_exact_arithmetic(g: Builder) -> None:
    """IEEE arithmetic gives the same bits everywhere, so the result has to be just the original's."""
    shape = (g.randint(3, 6),)
    numbers = [g.numbers.choice([3, 7, 41, 47, 49, 55, 61], shape) for _ in range(4)]
    x = g.node("Cast", [g.input(INT64, shape, True, numbers)], shape, FLOAT32, to=TensorProto.FLOAT)
    c, d = (g.constant(np.float32(g.choice([3, 7, 41, 49, 0.1, 1 / 41])), FLOAT32) for _ in "cd")
    spellings = [
        lambda: x * g.unary("Reciprocal", x),
        lambda: x * (g.constant(1, FLOAT32) / x),
        lambda: x / c * c,
        lambda: x * c * d,
        lambda: x * c / d,
        lambda: (x + c) * d - d,
    ]
    spelling = g.choice(spellings)
    y = branch(g, *condition(g), spelling, lambda: -x) if g.chance(0.3) else spelling()
    if g.chance(0.2):  # far from the jump
        zeros = g.input(FLOAT32, shape, True, [np.zeros(shape)] * 4)
        for _ in range(g.choice([1, 40])):
            y += zeros
    y.tame = True
    jump(g, y, is_exact=True)
