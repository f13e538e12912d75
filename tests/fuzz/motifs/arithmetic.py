"""Elementwise arithmetic, casts, comparisons and reductions."""

import math

from .. import ops, traits
from ..builder import Builder, need
from ..sizes import is_static, replaced
from ..value import BOOL, FLOAT32, FLOATS, INT8, INT32, INT64, UINT8, Value
from .layout import any_axis, some_axes
from .registry import motif, step, wander

FUNCTIONS = sorted(
    traits.names(
        """Abs Ceil Cos Elu Erf Exp Floor HardSigmoid HardSwish LeakyRelu Log Neg Reciprocal Relu Round
        Sigmoid Sign Sin Softplus Sqrt Tanh"""
    )
)
LIMITS = [0, 0, 0, 1, 1, -1, 2, 6, 0.5]


def partner(g: Builder, x: Value) -> Value:
    """Something that broadcasts with x."""
    shape = [g.choice([dim, dim, 1]) if dim != 1 else g.near(1, g.dim()) for dim in x.shape]
    return g.choice([g.tensor, g.weight])(x.dtype, shape[g.randint(0, x.rank) :])


@step("arithmetic", "bounds", "transposes", "views of arithmetic")
def function(g: Builder, x: Value) -> Value:
    name = g.choice(FUNCTIONS)
    y = g.unary(name, x)
    inverse = {"Exp": "Log", "Log": "Exp"}.get(name, name)
    return g.unary(inverse, y) if g.chance(0.25) else y


@step("arithmetic", "constants", "bounds", "casts")
def with_a_number(g: Builder, x: Value) -> Value:
    if x.dtype == BOOL:
        return g.elementwise(g.choice(["And", "Or", "Xor"]), x, g.randrange(2))
    if not x.is_float:
        name = g.choice(["Add", "Sub", "Mul", "Div", "Mod"])
        return g.elementwise(name, x, g.choice([1, 2, 3, -2, 100] + ([] if name in ("Div", "Mod") else [0])))
    if g.chance(0.15):
        return x ** g.choice([1, 1, 2, 2, 3, 0.5, -1, -0.5, 0])
    operands = [x, g.choice([0, 0, 1, 1, -1, 2, 0.5, 3, 0.1, 1e-12, -0.0])]
    return g.elementwise(g.choice(["Add", "Sub", "Mul", "Mul", "Div"]), *operands[:: g.choice([1, 1, 1, -1])])


@step("arithmetic", "constants", "transposes", "growing", "views of arithmetic")
def with_a_tensor(g: Builder, x: Value) -> Value:
    names = (
        ["And", "Or", "Xor"] if x.dtype == BOOL else ["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Sum"]
    )
    match g.randrange(9):
        case 0:
            other = x
        case 1:
            other = ops.filled(g, g.near(x.shape, (2, *x.shape)), g.randrange(2), x.dtype)
        case 2:
            other = -partner(g, x)
        case 3 if x.is_float:
            divisor = partner(g, x)
            return g.choice(
                [lambda: x / divisor, lambda: x * (1 / divisor), lambda: x * g.unary("Reciprocal", divisor)]
            )()
        case _:
            other = partner(g, x)
    return g.elementwise(g.choice(names), *g.sample([x, other], 2))


@step("bounds", "clips", "arithmetic")
def clip(g: Builder, x: Value) -> Value:
    low, high = sorted(g.choices(LIMITS, k=2), reverse=g.near(False, True))
    if x.is_float:
        low, high = g.near(low, -math.inf), g.near(high, math.inf)
    return g.unary("Clip", x, min=g.choice([low, low, None]), max=g.choice([high, high, None]))


@step("bounds", "clips")
def limit(g: Builder, x: Value) -> Value:
    if g.chance(0.4):
        return g.unary(g.choice(["Relu", "Relu", "Abs"]), x)
    return g.elementwise(g.choice(["Min", "Max"]), *g.sample([x, g.choice(LIMITS)], 2))


@step("casts", "arithmetic")
def cast(g: Builder, x: Value) -> Value:
    y = ops.cast(x, g.choice([*FLOATS, FLOAT32, INT64, INT32, INT8, UINT8, BOOL, x.dtype]))
    return ops.cast(y, x.dtype) if g.chance(0.4) else y


@step("bounds", "logic")
def compare(g: Builder, x: Value) -> Value:
    if x.dtype == BOOL:
        return g.unary("Not", x)
    other = g.choice([*LIMITS, x]) if g.chance(0.6) else partner(g, x)
    return g.elementwise(g.choice(sorted(traits.COMPARISONS)), *g.sample([x, other], 2))


@step("logic", "bounds")
def choose(g: Builder, x: Value) -> Value:
    if x.is_float and g.chance(0.4):
        return g.elementwise("Where", g.elementwise(g.choice(["IsNaN", "IsNaN", "IsInf"]), x), 0, x)
    if x.dtype == BOOL:
        condition, x = x, g.tensor(g.float_type, x.shape)
    else:
        condition = compare(g, x) if g.chance(0.5) else g.choice([g.tensor, g.weight])(BOOL, x.shape[1:])
    if g.chance(0.4):
        condition = g.unary("Not", condition)
    return g.elementwise("Where", condition, *g.sample([x, g.choice([x, 0, 1, partner(g, x)])], 2))


@step("reductions", "transposes", "bounds")
def reduce(g: Builder, x: Value) -> Value:
    names = ["ReduceSum", "ReduceMax", "ReduceMin"]
    name = g.choice([*names, "ReduceMean", *sorted(traits.REDUCTIONS)] if x.is_float else names)
    if g.opset >= 18 and g.chance(0.1):
        keeps_all = g.chance(0.5)
        shape = x.shape if keeps_all else (1,) * x.rank
        return g.node(name, [x], shape, axes=g.choice([None, []]), noop_with_empty_axes=int(keeps_all))
    axes, keep = some_axes(g, x.rank), g.chance(0.5)
    y = ops.reduce(name, x, axes, keep)
    match g.randrange(4):
        case 0:
            return ops.squeeze(y, axes) if keep else ops.unsqueeze(y, g.near(axes, [0]))
        case 1:
            return ops.reduce(name, y, some_axes(g, y.rank), g.chance(0.5))
    return y


@step("transposes", "bounds")
def softmax(g: Builder, x: Value) -> Value:
    wide = ops.cast(x, FLOAT32) if x.is_float and g.chance(0.2) else x
    y = ops.softmax(wide, any_axis(g, x), g.choice(["Softmax", "Softmax", "LogSoftmax"]))
    y = g.unary("Log", y) if g.chance(0.3) else y
    return y if wide is x else ops.cast(y, x.dtype)


@step()
def running_sum(g: Builder, x: Value) -> Value:
    axis = g.constant(g.axis(any_axis(g, x), x.rank))
    return g.node("CumSum", [x, axis], x.shape, exclusive=g.randrange(2), reverse=g.randrange(2))


@motif()
def position_of_extreme(g: Builder) -> None:
    x = g.pick(kinds="fi", exact=True)
    x = wander(g, x, g.choice(["clips", "transposes"]), g.randrange(2))
    axis, keep = any_axis(g, x), g.randrange(2)
    g.require(lambda size: size > 0, x.shape[axis])
    if g.chance(0.25):
        shape = replaced(x.shape, axis, 1)
        g.results("TopK", [x], [(x.dtype, shape), (INT64, shape)], k=[1] if g.opset >= 10 else 1, axis=axis)
        return
    last = g.randrange(2) if g.opset >= 12 else None
    shape = replaced(x.shape, axis, *[1] * keep)
    name = g.choice(["ArgMax", "ArgMin"])
    y = g.node(name, [x], shape, INT64, axis=g.axis(axis, x.rank), keepdims=keep, select_last_index=last)
    wander(g, y, g.choice(["bounds", "views"]))


@motif()
def repeat_a_node(g: Builder) -> None:
    """The same choices twice make nodes to merge. Then only their constants may differ."""
    x, state = g.pick(), g.getstate()
    for _ in range(2):
        g.setstate(state)
        wander(g, x, "any", 2)


@motif()
def quantize(g: Builder) -> None:
    x = g.pick(kinds="f", exact=True)
    need(x.dtype == FLOAT32)
    dtype = g.choice([INT8, UINT8])
    grid = [g.constant(g.choice([0.25, 0.5]), FLOAT32), g.constant(g.choice([0, 3]), dtype)]
    if is_static(*x.shape) and g.chance(0.5):
        stored = g.weight(dtype, x.shape)
    else:
        stored = g.node("QuantizeLinear", [x, *grid], x.shape, dtype)
    stored = wander(g, stored, "axes", g.randrange(2))
    y = g.node("DequantizeLinear", [stored, *grid], stored.shape, FLOAT32)
    y.tolerance = 0  # the scale is a power of two
    if g.chance(0.4):
        g.node("QuantizeLinear", [y, g.near(grid[0], g.constant(1, FLOAT32)), grid[1]], y.shape, dtype)
    else:
        wander(g, y, "any")


@motif()
def clip_and_quantize(g: Builder) -> None:
    x = g.input(FLOAT32, g.shape(g.randint(1, 3)), tame=True)
    dtype, scale = g.choice([INT8, UINT8]), g.choice([2**-7, 2**-6, 0.01])
    least, most = (-128, 127) if dtype == INT8 else (0, 255)
    zero = g.choice([least, least, 0, 3])
    if g.chance(0.4):
        clipped = g.unary("Relu", x)
    else:  # around the limits that just round to the ends of the range
        slack = [0, 0, 0, 9, -0.4, -0.5, -0.6, -1]
        low, high = (least - zero - g.choice(slack)) * scale, (most - zero + g.choice(slack)) * scale
        clipped = g.unary("Clip", x, min=g.near(low, None), max=g.near(high, None))
    operands = [g.maybe_shared(clipped), g.constant(scale, FLOAT32), g.near(g.constant(zero, dtype), None)]
    g.node("QuantizeLinear", operands, x.shape, dtype if operands[2] else UINT8)
