"""Expand and Tile, ahead of what could do without them."""

from .. import ops
from ..builder import Builder
from .layout import expand, transpose
from .registry import motif


@motif()
def transpose_a_tiled_constant(g: Builder) -> None:
    x = g.weight(g.any_type(), g.choices([1, 2, 2, 3], k=g.randint(2, 3)))
    repeats = [g.choice([1, 2, *g.dims]) for _ in x.shape]
    transpose(g, g.maybe_shared(ops.tile(x, repeats)))
    if g.near(False, True):
        g.elementwise("Add", x, g.tensor(x.dtype, x.shape))


@motif()
def multiply_by_a_repeated_matrix(g: Builder) -> None:
    batch, (rows, inner, columns) = g.shape(g.randint(1, 2)), g.shape(3)
    matrices, side = [(rows, inner), (inner, columns)], g.randrange(2)
    small = [*(g.choice([1, 1, dim]) for dim in batch[g.randrange(2) :]), *matrices[side]]
    small = g.near(small, [*small[:-1], 1], [*small[:-2], 1, small[-1]], small[-1:])
    repeated = ops.expand(g.choice([g.tensor, g.weight])(g.float_type, small), (*batch, *matrices[side]))
    leading = g.near(batch, batch[1:], (1, *batch[1:]), (*batch[:-1], 1))
    other = g.tensor(g.float_type, g.near((*leading, *matrices[1 - side]), (inner,)))
    ops.matmul(*[g.maybe_shared(repeated), other][:: -1 if side else 1])


@motif()
def repeat_twice(g: Builder) -> None:
    x = g.pick(range(3))
    x = ops.unsqueeze(x, g.sample(range(x.rank + 2), 2))
    for _ in range(2):
        if g.chance(0.75):
            x = g.maybe_shared(expand(g, x))
        else:
            x = ops.tile(x, [g.dim() if dim == 1 else g.near(1, 2) for dim in x.shape])
