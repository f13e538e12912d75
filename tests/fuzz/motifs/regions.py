"""Operators that work in another layout than the tensors around them."""

import contextlib

from .. import ops
from ..builder import Builder, Unfit
from ..value import Value
from .layout import some_axes
from .registry import motif, wander


def _next(g: Builder, x: Value, others: list[Value]) -> Value:
    axis = g.randrange(x.rank)
    match g.randrange(10):
        case 0 | 1:
            return g.elementwise(g.choice(["Add", "Mul", "Sub"]), x, g.choice(others))
        case 2:
            shape = [g.choice([1, dim]) for dim in x.shape][g.randrange(x.rank) :]
            return x * g.choice([g.weight, g.tensor])(x.dtype, tuple(shape))
        case 3:
            return ops.concat([x, g.choice([y for y in (x, *others) if y.shape == x.shape])], axis)
        case 4:
            return ops.reduce(g.choice(["ReduceSum", "ReduceMax"]), x, some_axes(g, x.rank), g.chance(0.8))
        case 5:
            return ops.softmax(x, axis)
        case 6:
            return ops.linear(x, x.shape[-1])
    return wander(g, x, g.choice(["any", "slices", "padding", "growing", "views"]))


@motif(4)
def region_between_transposes(g: Builder) -> None:
    x = g.pick(range(2, 5), "f")
    perm = g.sample(range(x.rank), x.rank)
    sources = [x, *(g.tensor(x.dtype, x.shape) for _ in range(g.randrange(2)))]
    values = [ops.transpose(source, g.near(perm, perm[::-1])) for source in sources]
    for step in range(g.randint(1, 5), 0, -1):
        with contextlib.suppress(Unfit):
            y = g.choice([values[-1], g.choice(values)])
            y = g.maybe_shared(_next(g, y, values))
            if y.shape and y.dtype == x.dtype:
                values.append(y)
                if y.rank == x.rank and (step == 1 or g.chance(0.3)):
                    back = ops.transpose(y, [perm.index(axis) for axis in range(y.rank)])
                    if g.chance(0.3):  # a layer that needs the first layout, as in a residual block
                        values.append(ops.transpose(ops.linear(back, back.shape[-1]), perm))


@motif()
def residual_around_unsqueeze(g: Builder) -> None:
    """As tf2onnx spells a block around a 1-D convolution."""
    x = g.tensor(g.float_type, (*g.shape(2), 3))
    y = ops.transpose(g.maybe_shared(ops.unsqueeze(x, [1])), [0, 3, 1, 2])
    x + ops.transpose(ops.squeeze(ops.softmax(y, 3), [2]), [0, 2, 1])


@motif()
def unstack_heads(g: Builder) -> None:
    batch, length, count = g.dim(), g.dim(), g.randint(2, 3)
    x = ops.reshape(g.tensor(g.float_type, (batch, length, count * 4)), (batch, length, count, 2, 2))
    stack = ops.transpose(x, g.near([2, 0, 3, 1, 4], [2, 0, 1, 4, 3]))
    for part in ops.split(stack, 0, [1] * count):
        ops.squeeze(g.maybe_shared(part), [0])
