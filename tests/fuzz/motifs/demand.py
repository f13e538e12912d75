"""Layers of whose result only some rows are read."""

from .. import ops
from ..builder import Builder, need
from ..value import Value
from .linear import feature_map, window
from .registry import motif, wander

END = 2**63 - 1


def some_rows(g: Builder, x: Value, axis: int) -> Value:
    if g.chance(0.6):
        return ops.sliced(
            x, axis, *g.choice([(-1, END), (-1, END), (0, 1), (0, 2), (1, 2), (1, END), (-1, -9, -2)])
        )
    index = g.choice([0, -1, 1])
    g.require(lambda size: -size <= index < size, x.shape[axis])
    indices = g.runtime_number(index) if g.chance(0.2) else g.constant(g.near(index, [index], [index, 0]))
    return ops.gather(x, indices, axis)


def attention(g: Builder, x: Value) -> Value:
    need(x.rank == 3)
    batch, length, width = x.shape
    q, k, v = (ops.reshape(ops.linear(x, 4), (batch, length, 2, 2)) for _ in range(3))
    scores = ops.matmul(ops.transpose(q, [0, 2, 1, 3]), ops.transpose(k, [0, 2, 3, 1]))
    if g.chance(0.6):
        scores += g.tensor(x.dtype, (batch, 1, g.choice([1, length]), length))
    heads = ops.matmul(ops.softmax(scores, 3), ops.transpose(v, [0, 2, 1, 3]))
    return ops.linear(ops.reshape(ops.transpose(heads, [0, 2, 1, 3]), (batch, length, 4)), width)


def normalization(g: Builder, x: Value) -> Value:
    centered = x - ops.reduce("ReduceMean", x, [g.near(2, 1)])
    return centered / g.unary("Sqrt", ops.reduce("ReduceMean", centered * centered, [2]) + 0.01)


def feed_forward(g: Builder, x: Value) -> Value:
    return ops.linear(g.unary("Relu", g.maybe_shared(ops.linear(x, 6))), x.shape[-1])


@motif(4)
def partly_read_layers(g: Builder) -> None:
    x = g.tensor(g.float_type, (g.dim(), g.choice([6, *g.dims]), g.randint(2, 3)))
    for layer in g.choices([attention, normalization, feed_forward], k=g.randint(1, 3)):
        x = g.maybe_shared(x + layer(g, x) if g.chance(0.6) else layer(g, x))
    x = wander(g, x, "any", g.choice([0, 0, 1, 2]))
    need(x.rank > 1)
    some_rows(g, x, g.choice([1, 1, 1, 0, x.rank - 1]))


@motif()
def joint_projection(g: Builder) -> None:
    x = g.tensor(g.float_type, (g.dim(), g.choice(g.dims), 2))
    y, axis, rows = ops.linear(x, 12), 2, 1
    if g.chance(0.5):
        y, axis, rows = ops.transpose(ops.reshape(y, (*x.shape[:2], 6, 2)), [0, 2, 1, 3]), 1, 2
    pieces = ops.split(g.maybe_shared(y), axis, [y.shape[axis] // 3] * 3)
    some_rows(g, g.choice(pieces), rows)


@motif()
def cropped_convolution(g: Builder) -> None:
    x = feature_map(g)
    need(x.rank in (3, 4))
    if g.chance(0.5):
        attributes, space = window(g, x, dilated=True)
        weights = g.weight(x.dtype, (2, x.shape[1], *attributes["kernel_shape"]))
        y = g.node("Conv", [x, weights], (x.shape[0], 2, *space), **attributes)
    else:
        g.require(lambda *sizes: min(sizes) > 0, *x.shape)
        weights, space = g.weight(x.dtype, (x.shape[1], 2, *[3] * (x.rank - 2))), x.shape[2:]
        shape = (x.shape[0], 2, *(size * 2 + 1 for size in space))
        y = g.node("ConvTranspose", [x, weights], shape, strides=[2] * len(space))
    ops.sliced(y, g.near(y.rank - 1, 1), g.randrange(2), g.choice([-1, -2, END]))
