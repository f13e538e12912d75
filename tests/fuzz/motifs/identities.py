"""Short identities of arithmetic and logic, which random chains of steps seldom spell."""

import math

import numpy as np

from .. import ops
from ..builder import Builder, need
from ..sizes import is_static
from ..value import BOOL, FLOATS, INT8, INT32, INT64, UINT8, Value
from .arithmetic import LIMITS, partner
from .composites import same
from .registry import motif, wander


def flags(g: Builder, like: Value) -> Value:
    """Booleans that broadcast with a tensor."""
    return g.tensor(BOOL, [g.choice([dim, dim, dim, 1]) for dim in like.shape[g.choice([0, 0, 1]) :]])


@motif(2)
def signs(g: Builder) -> None:
    x = g.pick(range(4), "fi")
    match g.randrange(4):
        case 0:
            y = g.unary(g.near("Abs", "Relu", "Sign"), g.maybe_shared(-x))
        case 1:
            y = -g.maybe_shared(g.elementwise(g.near("Sub", "Add"), x, partner(g, x)))
        case 2:
            other = partner(g, x)
            name = g.choice(["Mul", "Div"]) if x.is_float else "Mul"
            y = g.elementwise(name, -x, -other if g.near(True, False) else other)
        case _:
            y = x - g.maybe_shared(-partner(g, x))
    wander(g, y, "arithmetic", g.randrange(2))


@motif()
def whole_numbers(g: Builder) -> None:
    x = g.pick(kinds=g.near("iub", "f"), exact=True)
    if x.dtype.kind in "bf" or g.chance(0.4):
        number = ops.cast(x, g.choice(FLOATS))
        g.unary(g.choice(["Floor", "Ceil", "Round"]), number)
        return
    low, high = g.near(0, -1), g.randint(1, 3)
    bounded = g.unary("Clip", x, min=low, max=high)
    divisor = g.choice([high + 1, high + 1, high + 2, high, -high - 1 if x.dtype.kind == "i" else 1])
    g.elementwise("Mod", bounded, divisor, fmod=g.choice([None, 1]))


@motif()
def mask_twice(g: Builder) -> None:
    x = g.pick(kinds="fi")
    if g.chance(0.6):
        mask = flags(g, x)
    else:
        mask = g.unary("Clip", g.input(INT64, x.shape[-1:]), min=g.near(0, -1), max=g.near(1, 2))
    mask = ops.cast(mask, x.dtype)
    mask = ops.expand(mask, x.shape) if g.chance(0.2) else mask
    masked = x * mask
    (masked if g.near(True, False) else masked + 1) * same(g, mask)


@motif()
def neutral_weights(g: Builder) -> None:
    """Too many zeros or ones for the tracker to read, which leaves them to a rule of their own."""
    x = g.tensor(g.float_type, (*g.shape(g.randrange(2)), g.near(130, 1)))
    name = g.choice(["Add", "Sub", "Mul", "Div"])
    weights = np.full(g.near((130,), (1, 1, 130), (2, 1, 130)), float(name in ("Mul", "Div")))
    weights.flat[g.choice([0, -1])] += g.near(0, 0.5)
    g.elementwise(name, *[x, g.constant(weights * g.near(1, -1), x.dtype)][:: g.near(1, -1)])


@motif()
def limits_by_column(g: Builder) -> None:
    y = x = g.pick(kinds="fi")
    need(is_static(x.shape[-1]))
    name = g.choice(["Min", "Max"])
    for _ in range(2):
        shape = g.near(g.choice([x.shape[-1:], x.shape[-1:], ()]), (2, *[1] * x.rank))
        limits = np.array(g.choices(LIMITS, k=math.prod(shape)), float)
        limits[:1] = g.near(limits[:1], math.inf, -math.inf, -0.0, math.nan) if x.is_float else limits[:1]
        operands = [g.maybe_shared(y), g.constant(limits.reshape(shape), x.dtype)]
        y = g.elementwise(g.near(name, "Min", "Max"), *g.sample(operands, 2))


@motif()
def less_or_equal(g: Builder) -> None:
    a = g.pick(kinds="fiu", exact=True)
    b = partner(g, a)
    strict = g.elementwise(g.choice(["Less", "Greater"]), *g.sample([a, b], 2))
    g.elementwise(g.near("Or", "And", "Xor"), strict, g.elementwise("Equal", same(g, a), b))


@motif(2)
def connectives(g: Builder) -> None:
    a = g.pick(range(4), "b")
    b, name = flags(g, a), g.choice(["And", "Or"])
    match g.randrange(3):
        case 0:
            y = g.elementwise(name, g.elementwise(g.near(name, "And", "Or", "Xor"), a, b), same(g, a))
        case 1:
            y = g.elementwise(g.near(name, "Xor"), *(g.maybe_shared(g.unary("Not", x)) for x in (a, b)))
        case _:
            number = ops.cast(a, g.choice([INT32, INT64, g.float_type])) if g.chance(0.6) else a
            y = g.elementwise("Equal", number, g.near(g.randrange(2), 2, -1))
    wander(g, y, "logic", g.randrange(2))


@motif()
def choose_twice(g: Builder) -> None:
    x = g.pick(kinds="fi")
    condition = flags(g, x)
    inner = g.elementwise("Where", condition, *g.sample([x, partner(g, x)], 2))
    again = condition if g.near(True, False) else g.unary("Not", condition)
    g.elementwise("Where", again, *g.sample([g.maybe_shared(inner), partner(g, x)], 2))


@motif()
def choose_one_or_zero(g: Builder) -> None:
    condition, dtype = (
        g.pick(range(4), "b"),
        g.choice([g.float_type, g.float_type, INT64, INT32, UINT8, INT8]),
    )
    one, zero = g.near((1, 0), (0, 1), (1, -0.0), (2, 0))
    zeros = g.constant(np.full(g.near((), (1,), (2,), (1,) * 4), zero), dtype)
    wander(g, g.elementwise("Where", condition, g.scalar(one, dtype), zeros), "arithmetic", g.randrange(2))
