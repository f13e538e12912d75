"""Gathers and scatters whose indices are computed."""

import numpy as np

from .. import ops
from ..builder import Builder
from ..ops import END
from ..sizes import RUNS, Dim, Shape, in_each_run, in_run, is_static, replaced
from ..value import BOOL, FLOAT32, INT32, INT64, Value
from .registry import motif, wander


def fed_indices(g: Builder, length: Dim, shape: Shape) -> Value:
    """An input with valid positions on an axis, some of which count from its end."""
    g.require(lambda size: size > 0, length)
    sizes = [max(size, 1) for size in in_each_run(length)]
    feeds = [
        g.numbers.integers(-size, size, np.maximum(in_run(shape, run), 0).astype(int))
        for run, size in enumerate(sizes)
    ]
    return g.input(INT64, shape, feeds=feeds)


@motif()
def look_up_repeated_indices(g: Builder) -> None:
    table = g.choice([g.weight, g.tensor])(
        g.float_type, (g.near(g.randint(2, 4), g.dim()), *g.shape(g.randrange(3)))
    )
    shape, axis = g.shape(g.randint(1, 2)), g.near(0, table.rank - 1)
    small, dtype = [g.choice([1, dim]) for dim in shape[g.randrange(2) :]], g.choice([INT64, INT32])
    match g.randrange(4):
        case 0:  # an invalid index does no harm where it is repeated zero times
            index = g.near(g.choice([0, 1, -1]), 4)
            g.require(lambda size, *dims: -size <= index < size or 0 in dims, table.shape[axis], *shape)
            indices = ops.filled(g, shape, index, dtype)
        case 1:
            indices = ops.expand(fed_indices(g, table.shape[axis], small), shape)
        case _:
            g.require(lambda size: size >= 2, table.shape[axis])
            indices = ops.expand(ops.cast(g.tensor(BOOL, small), dtype), shape)
    ops.gather(table, g.maybe_shared(indices), axis)


@motif()
def gather_by_one_column(g: Builder) -> None:
    x = g.pick()
    batch_dims = g.near(0, 1) if g.opset >= 12 and x.rank > 1 else 0
    grid = (*x.shape[:batch_dims], *g.shape(g.randrange(3)))
    indices = fed_indices(g, x.shape[batch_dims], grid)
    if g.chance(0.6):
        column = ops.unsqueeze(indices, [-1])
    else:
        grid = grid if batch_dims else g.near(grid, grid[::-1], (1, *grid))
        column = ops.reshape(indices, (*grid, 1))
    g.node("GatherND", [x, column], (*grid, *x.shape[batch_dims + 1 :]), batch_dims=batch_dims or None)


@motif()
def scatter_twice(g: Builder) -> None:
    y = x = g.pick(kinds="fi")
    rows, count = x.shape[0], g.randint(1, 2)
    g.require(lambda size: size >= count, rows)

    def places() -> Value:
        """No place comes twice, since the order of the writes is open."""
        feeds = [
            np.reshape(g.sample(range(max(size, count)), count), (count, 1)) for size in in_each_run(rows)
        ]
        if is_static(rows) and g.chance(0.5):
            return g.constant(feeds[g.randrange(RUNS)])
        return g.input(INT64, (count, 1), feeds=feeds)

    indices = places()
    for _ in range(2):
        reduction = (
            g.choice([None] * 4 + ["none", "add", "mul"]) if g.opset >= 16 and x.dtype == FLOAT32 else None
        )
        updates = g.tensor(x.dtype, replaced(x.shape, 0, count))
        y = g.node("ScatterND", [g.maybe_shared(y), indices, updates], x.shape, reduction=reduction)
        indices = indices if g.near(True, False) else places()


def dims_in_sight(g: Builder) -> Shape:
    """Two dims that some tensor has, so that they are read from its shape and not fed."""
    return g.tensor(g.float_type, (g.dim(), g.choice(g.dims))).shape


@motif()
def shifted_positions(g: Builder) -> None:
    past, length = dims_in_sight(g)
    start, step = g.choice([0, 0, 1, past]), g.choice([1, 1, 2, -1])
    end = start + length * step
    offset = g.choice([ops.compute_scalar, ops.compute_dim])(g, g.choice([past, past, length, 1, -3]))
    operands = [g.maybe_shared(ops.count_up(g, start, end, step)), offset]
    wander(g, g.elementwise(g.near("Add", "Sub"), *operands), "slices", g.randrange(2))


@motif()
def differences_of_positions(g: Builder) -> None:
    """As torch.diff looks for the places where packed sequences start."""
    (batch, length), step = dims_in_sight(g), g.choice([1, 1, 2, -1])
    positions = ops.count_up(g, 0, length * step, step)
    if g.chance(0.5):
        positions = ops.expand(ops.unsqueeze(positions, [0]), (batch, 1))
    gap = g.near(1, 2)
    end = -gap
    if g.chance(0.7):
        ahead = ops.sliced(positions, -1, 0, g.near(1, 2)) - g.near(step, 0, 3)
        positions = ops.concat(g.near([ahead, positions], [positions, ahead]), -1)
        end = g.choice([length, length, end])
    later = ops.sliced(positions, -1, *g.near((gap, END), (-1, END), (-1 - gap, -END, -1)))
    earlier = ops.sliced(positions, -1, *g.near((0, end), (0, 1)))
    g.elementwise(g.near("Sub", "Add"), *g.sample([later, earlier], 2))
