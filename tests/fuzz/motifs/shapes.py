"""Arithmetic on dims, and the operators that consume it."""

import math

import numpy as np

from .. import ops
from ..builder import Builder, need
from ..sizes import OPERATIONS, Dim, calculate, combine, product, replaced
from ..value import BOOL, FLOAT32, FLOAT64, INT32, INT64, Value
from .layout import any_axis
from .registry import motif, wander

Number = tuple[Value, Dim]  # a vector of one element, and what it holds
COMPARISONS = {"Less": int.__lt__, "Greater": int.__gt__, "Equal": int.__eq__, "GreaterOrEqual": int.__ge__}


def comparison(g: Builder, depth: int) -> Number:
    (a, left), (b, right) = expression(g, depth), expression(g, 0)
    name = g.choice(list(COMPARISONS))
    return g.node(name, [a, b], (1,), BOOL), combine(lambda *pair: int(COMPARISONS[name](*pair)), left, right)


def through_floats(g: Builder, value: Value, dim: Dim) -> Number:
    dtype, name = g.choice([FLOAT32, FLOAT32, FLOAT64]), g.choice(["Mul", "Div"])
    factor = dtype.type(g.choice([2, 0.5, 3, 1.5, 0.25, 0.1, 1 / 3, -2]))
    scaled = g.node(name, [ops.cast(value, dtype), g.constant(factor, dtype)], (1,))
    scaled.tolerance, scaled.tame = 0, True  # this becomes a size, which must be exact
    rounding = g.choice([math.floor, math.ceil, math.trunc])
    if rounding is not math.trunc:
        scaled = g.unary(rounding.__name__.title(), scaled)
    operation = np.multiply if name == "Mul" else np.divide
    return ops.cast(scaled, INT64), combine(
        lambda size: rounding(float(operation(dtype.type(size), factor))), dim
    )


def leaf(g: Builder) -> Number:
    if g.chance(0.35):
        number = g.choice([0, 1, 1, 2, 2, 3, 5, -1, -2])
        return g.constant([number]), number
    x = g.pick()
    match g.randrange(8):
        case 0:
            return ops.unsqueeze(g.node("Size", [x], (), INT64), [0]), product(x.shape)
        case 1:
            start = any_axis(g, x)
            dims = ops.sliced(ops.shape_of(x), 0, start, ops.END)
            return ops.reduce("ReduceProd", dims, [0]), product(x.shape[start:])
    axis = any_axis(g, x)
    return ops.read_dim(x, axis), x.shape[axis]


def expression(g: Builder, depth: int) -> Number:
    if depth == 0:
        return leaf(g)
    value, dim = expression(g, depth - 1)
    match g.randrange(10):
        case 0:
            return through_floats(g, value, dim)
        case 1:
            return g.choice([lambda: (g.unary("Abs", value), combine(abs, dim)), lambda: (-value, 0 - dim)])()
        case 2:
            (condition, holds), (other, otherwise) = comparison(g, depth - 1), leaf(g)
            chosen = combine(lambda flag, a, b: a if flag else b, holds, dim, otherwise)
            return g.elementwise("Where", condition, value, other), chosen
        case 3:
            low, high = sorted(g.sample(range(-1, 5), 2))
            return g.unary("Clip", value, min=low, max=high), combine(lambda n: min(max(n, low), high), dim)
    name, (other, operand) = g.choice(["Add", "Mul", "Sub", *OPERATIONS]), expression(g, g.randrange(depth))
    if name in ("Div", "Mod"):
        g.require(lambda divisor: divisor != 0, operand)
    if g.chance(0.15):
        result = ops.cast(g.node(name, [ops.cast(value, INT32), ops.cast(other, INT32)], (1,)), INT64)
    else:
        result = g.node(name, [value, other], (1,))
    return result, calculate(name, dim, operand)


@motif(6)
def use_a_computed_dim(g: Builder) -> None:
    value, dim = expression(g, g.randint(1, 3))
    x = g.pick()
    axis = any_axis(g, x)
    match g.randrange(8):
        case 0:
            y = g.node("ConstantOfShape", [value], (dim,), FLOAT32)
        case 1:
            y = g.node("Expand", [ops.unsqueeze(x, [-1]), value], (*x.shape, dim))
        case 2:
            step = g.choice([1, 1, 2, -1])
            length = combine(lambda end: len(range(0, end, step)), dim)
            y = g.node("Range", [g.constant(0), ops.squeeze(value, [0]), g.constant(step)], (length,))
        case 3 | 4:
            bounds = g.choice([([0], value, 0, dim), (value, [ops.END], dim, ops.END)])
            shape = replaced(x.shape, axis, combine(ops.slice_length, x.shape[axis], *bounds[2:], 1))
            y = g.node("Slice", [x], shape, starts=bounds[0], ends=bounds[1], axes=[axis])
        case 5:
            g.require(lambda width: width >= 0, dim)
            pads = ops.concat([g.constant([0] * (2 * x.rank - 1)), value], 0)
            y = g.node("Pad", [x], replaced(x.shape, -1, x.shape[-1] + dim), pads=pads)
        case _:
            y = value
    wander(g, y, g.choice(["any", "bounds", "views"]), g.randrange(3))


@motif(3)
def treat_a_shape_as_data(g: Builder) -> None:
    x = g.pick(range(5))
    if g.opset >= 15 and g.chance(0.3):
        start, end = g.randint(-5, 3), g.randint(-2, 5)
        shape = g.node("Shape", [x], (len(x.shape[start:end]),), INT64, start=start, end=end)
    else:
        shape = ops.shape_of(x)
    for _ in range(g.randint(1, 3)):
        shape = wander(g, shape, g.choice(["slices", "bounds", "casts", "constants", "any"]))


@motif()
def positions(g: Builder) -> None:
    start = g.choice([0, 0, 1, g.dim()])
    y = ops.count_up(g, start, start + g.dim(), g.choice([1, 1, 1, 2]))
    wander(g, y, g.choice(["bounds", "casts", "slices", "logic"]), 3)


@motif()
def constant_of_shape(g: Builder) -> None:
    y = ops.filled(g, g.shape(g.randrange(4)), g.choice([0, 1, 2.5]), g.any_type())
    wander(g, y, g.choice(["casts", "any"]), 2)


@motif()
def size_from_data(g: Builder) -> None:
    """Two such sizes are not equal, and neither is any input's dim."""
    counts = []
    for _ in range(2):
        x = g.pick([1], exact=True)
        need(x.dtype in (FLOAT32, INT64))
        match g.randrange(3):
            case 0:
                y = g.node("NonZero", [x], None, INT64)
            case 1:
                y = g.node("Unique", [x], None)
            case _:
                y = g.node("Compress", [x, g.tensor(BOOL, x.shape)], None, axis=0)
        counts.append(g.node("Size", [y], (), INT64))
    g.node(g.choice(["Sub", "Max"]), counts, ())
