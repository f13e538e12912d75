"""Normalizations and activations, spelled out as exporters do."""

import functools
import math
import operator

from .. import ops
from ..builder import Builder, need
from ..sizes import product
from ..value import FLOAT16, FLOAT32, Value
from .registry import motif, wander


def multiply(g: Builder, x: Value, *factors: Value | float) -> Value:
    """In any order."""
    rest = g.sample([x, *factors], len(factors) + 1)
    first = next(factor for factor in rest if isinstance(factor, Value))
    rest.remove(first)
    return functools.reduce(operator.mul, rest, first)


def divide(g: Builder, x: Value, number: float) -> Value:
    return x / number if g.chance(0.5) else x * (1 / number)


def square(g: Builder, x: Value) -> Value:
    return x * x if g.chance(0.4) else x ** g.near(2, 4)


def same(g: Builder, x: Value) -> Value:
    """A second use of x, which as a near miss is another tensor."""
    return x if g.near(True, False) else g.input(x.dtype, x.shape)


def over_root(g: Builder, x: Value, variance: Value) -> Value:
    variance = variance + g.choice([1e-5, 1e-6, 1e-12, 0.1, 0.1])
    match g.randrange(5):
        case 0:
            return x * variance**-0.5
        case 1:
            return x * g.unary("Reciprocal", g.unary("Sqrt", variance))
        case 2:
            return x * (1 / g.unary("Sqrt", variance))
    return x / g.unary("Sqrt", variance)


def features(g: Builder) -> Value:
    x = g.find(lambda x: x.rank >= 2 and x.is_float and x.shape[-1] in (2, 3, 4, 6, 8))
    return (
        x
        if x and g.chance(0.6)
        else g.input(g.float_type, (*g.shape(g.randint(1, 2)), g.near(4, 1, g.dim())))
    )


@motif(6)
def normalization(g: Builder) -> None:
    source = features(g)
    x = ops.cast(source, FLOAT32) if source.dtype == FLOAT16 and g.chance(0.7) else source
    axes = g.choice([[-1]] * 6 + [[-2, -1], [-2], [0]])

    def mean(y: Value) -> Value:
        return ops.reduce(g.near("ReduceMean", "ReduceSum"), y, g.near(axes, [0], [-1]), g.near(True, False))

    def parameter(y: Value) -> Value:
        return g.weight(y.dtype, g.near(x.shape[min(axes) :], (), x.shape, (*x.shape[-2:-1], 1)))

    centered = g.chance(0.55)
    if centered:
        center = mean(x)
        y = same(g, x) - center
        spread = mean(square(g, y if g.chance(0.7) else x - center))
    else:
        y, spread = same(g, x), mean(square(g, x))
    if centered and g.chance(0.2):  # TensorFlow's way
        factor = over_root(g, parameter(x), spread)
        x * factor + (parameter(x) - center * factor)
        return
    y, cast_first = over_root(g, y, spread), g.chance(0.5)
    if x is not source and cast_first:
        y = ops.cast(y, source.dtype)
    if g.chance(0.8):
        y = y * (1 + parameter(y) if g.chance(0.25) else parameter(y))
    if g.chance(0.7 if centered else 0.1):
        y = y + parameter(y)
    if y.dtype != source.dtype:
        ops.cast(y, source.dtype)


@motif()
def fused_normalization(g: Builder) -> None:
    x = features(g)
    axis, name = g.choice([-1, -1, -2]), g.choice(["LayerNormalization", "RMSNormalization"])
    g.require(lambda count: count > 0, product(x.shape[axis:]))
    weights = [g.weight(x.dtype, x.shape[axis:]) for _ in range(g.randint(1, 2) if name[0] == "L" else 1)]
    y = g.node(name, [x, *weights], x.shape, axis=g.axis(axis, x.rank), epsilon=g.choice([None, 0.1]))
    ops.linear(wander(g, y, "constants", g.randrange(3)), 3)


@motif()
def group_normalization(g: Builder) -> None:
    batch, groups, space = g.dim(), g.randint(1, 3), g.shape(g.randint(1, 2))
    channels = groups * g.randint(1, 2)
    x = g.tensor(g.float_type, (batch, channels, *space))
    g.require(lambda count: count > 0, product(x.shape))
    grouped = ops.reshape(x, (batch, groups, product((channels // groups, *space))))
    neutral = [g.constant([g.near(number, 2)] * groups, x.dtype) for number in (1, 0)]
    y = g.node("InstanceNormalization", [grouped, *neutral], grouped.shape, epsilon=g.choice([None, 0.1]))
    shape = g.near((channels, *[1] * len(space)), space[-1:], ())
    ops.reshape(y, x.shape) * g.weight(x.dtype, shape) + g.weight(x.dtype, shape)


@motif()
def unit_length(g: Builder) -> None:
    x = g.pick(kinds="f")
    axes = [g.randrange(x.rank)]
    if g.chance(0.6):
        length = ops.reduce(g.choice(["ReduceL2", "ReduceL1"]), x, axes)
    else:
        length = g.unary("Sqrt", ops.reduce("ReduceSum", square(g, x), axes))
    length = g.unary("Clip", length, min=1e-12) if g.chance(0.4) else length
    same(g, x) / (ops.expand(length, x.shape) if g.chance(0.3) else length)


@motif(4)
def gelu(g: Builder) -> None:
    x = g.pick(kinds="f")
    if g.chance(0.5):
        gate = g.unary(g.near("Erf", "Tanh"), divide(g, same(g, x), math.sqrt(2)))
    elif g.chance(0.7):
        cubic = 0.044715 * x ** g.near(3, 2) if g.chance(0.6) else multiply(g, x, x, x, 0.044715)
        gate = g.unary("Tanh", math.sqrt(2 / math.pi) * (same(g, x) + cubic))
    else:
        gate = g.unary("Tanh", multiply(g, x, math.sqrt(2 / math.pi), 1 + multiply(g, x, x, 0.044715)))
    multiply(g, x, 0.5, gate + 1)


@motif(3)
def hard_swish(g: Builder) -> None:
    x = g.pick(kinds="f")
    match g.randrange(4):
        case 0:
            x * g.unary(
                "HardSigmoid", same(g, x), alpha=g.near(1 / 6, 0.2, None), beta=g.near(0.5, 0.4, None)
            )
        case 1:
            x * g.unary("Clip", divide(g, same(g, x), 6) + 0.5, min=0, max=g.near(1, 2))
        case 2:
            divide(g, x * g.unary("Clip", same(g, x) + 3, min=g.near(0, -1), max=g.near(6, 5, None)), 6)
        case _:
            gate = divide(g, g.elementwise("Min", g.unary("Relu", x + 3), 6), 6)
            multiply(g, gate, *[x] * g.randrange(2))


@motif(2)
def smooth_activation(g: Builder) -> None:
    x = g.pick(kinds="f")
    match g.randrange(5):
        case 0:
            x * g.unary("Tanh", g.unary("Softplus", same(g, x)))
        case 1:
            1 / (1 + g.unary("Exp", -x))
        case 2:
            need(x.tame)
            axes = [g.randrange(x.rank)]
            powers = g.unary("Exp", x - ops.reduce("ReduceMax", x, g.near(axes, [0])))
            powers / ops.reduce("ReduceSum", powers, axes)
        case _:
            x * g.unary("Sigmoid", same(g, x) if g.chance(0.6) else x * 1.702)


@motif()
def normalized_residual(g: Builder) -> None:
    x = g.tensor(g.float_type, (*g.shape(g.near(2, 1, 3)), 4))
    total = g.maybe_shared(x + g.choice([g.tensor, g.weight])(x.dtype, g.near(x.shape, (4,), x.shape[1:])))
    weights = [g.weight(x.dtype, (4,)) for _ in range(g.randint(1, 2))]
    statistics = [(FLOAT32, (*x.shape[:-1], 1))] * g.randrange(3)
    y, *optional = g.results(
        "LayerNormalization",
        [total, *weights],
        [(x.dtype, x.shape), *statistics],
        epsilon=g.choice([None, 0.1]),
    )
    g.maybe_unread(*optional)
    if g.chance(0.4):
        total + ops.linear(y, 4)
