"""Cuts of what was itself cut, joined or padded."""

import itertools

from .. import ops
from ..builder import Builder
from ..ops import END
from ..sizes import Dim, product, replaced
from ..value import Value
from .layout import any_axis, some_axes
from .registry import motif, wander


def with_axis_of(g: Builder, length: Dim) -> tuple[Value, int]:
    shape = g.shape(g.randint(1, 3))
    axis = g.randrange(len(shape))
    return g.tensor(g.any_type(), replaced(shape, axis, length)), axis


@motif()
def split_a_reversed_axis(g: Builder) -> None:
    count = g.randint(2, 4)
    x, axis = with_axis_of(g, g.near(count, count + 1))
    end = g.choice([-END, -x.shape[axis] - 1])
    y = ops.sliced(x, g.near(axis, 0), g.near(-1, -2, END), g.near(end, 0, -count), g.near(-1, -2))
    sizes = [1] * (count - 1) + [y.shape[axis] - (count - 1)]
    for part in ops.split(g.maybe_shared(y), axis, sizes):
        wander(g, part, "arithmetic", g.randrange(2))


@motif()
def split_twice(g: Builder) -> None:
    inner, rest = g.choices([1, 1, 2, g.near(3, 0)], k=2), g.near(g.randint(1, 4), g.dim())
    x, axis = with_axis_of(g, rest + sum(inner))
    place = g.randrange(2)
    piece = ops.split(x, axis, [sum(inner), rest][:: -1 if place else 1])[place]
    other = g.near(axis, 0)
    ops.split(g.maybe_shared(piece), other, inner if other == axis else [1, piece.shape[other] - 1])


@motif()
def cut_what_was_joined(g: Builder) -> None:
    x = g.pick()
    axis = any_axis(g, x)
    lengths = [g.choice([1, 1, 2, 3, g.dim()]) for _ in range(g.randint(2, 3))]
    parts = [g.tensor(x.dtype, replaced(x.shape, axis, length)) for length in lengths]
    whole = g.maybe_shared(ops.concat(parts, axis))
    match g.randrange(4):
        case 0:
            ops.split(whole, axis, g.near(lengths, lengths[::-1]))
        case 1:
            start, end = g.choice(list(itertools.combinations([0, *itertools.accumulate(lengths)], 2)))
            ops.sliced(whole, g.near(axis, 0), g.near(start, start + 1, -1), g.near(end, end - 1, END))
        case _:
            index, axis = g.choice([0, 1, 2, -1, -2] if g.opset >= 11 else [0, 1, 2]), g.near(axis, 0)
            g.require(lambda size: -size <= index < size, whole.shape[axis])
            ops.gather(whole, g.constant(g.near(index, [index])), axis)


def widths(g: Builder, x: Value) -> list[tuple[int, int]]:
    axes = some_axes(g, x.rank)
    return [
        (g.randrange(3), g.near(g.randrange(3), -1)) if axis in axes else (0, 0) for axis in range(x.rank)
    ]


@motif(2)
def pad_and_go_on(g: Builder) -> None:
    x = g.pick(range(1, 4), "fi")
    pads, fill = widths(g, x), g.choice([None, 0, 1])
    y = g.maybe_shared(ops.pad(x, pads, fill, g.near(None, "edge", "reflect")))
    if g.chance(0.4):
        ops.pad(y, widths(g, y), g.near(fill, None, -0.0, 2), g.near(None, "edge"))
        return
    axis = g.choice([axis for axis, pair in enumerate(pads) if any(pair)] or [0])
    start, cut = (g.choice([width, width, 0, 1, width + 1]) for width in pads[axis])
    ops.sliced(y, axis, start, g.near(-cut or END, 1, 3), g.near(1, 2))


def roll(g: Builder, x: Value, axis: int) -> Value:
    shift = g.choice([1, 2, -1])
    parts = [ops.sliced(x, axis, shift, END), ops.sliced(x, axis, 0, g.near(shift, 1))]
    return ops.concat([g.maybe_shared(part) for part in parts], axis)


@motif()
def shifted_windows(g: Builder) -> None:
    """As a Swin transformer rolls an image and cuts it into windows."""
    batch, height, width, row = g.dim(), g.near(4, 2, g.dim() * 2), g.choice([2, 4]), g.near(8, 4, 16)
    if g.chance(0.5):
        y = g.tensor(g.float_type, (batch, height, width, row))
    else:
        y = ops.reshape(g.tensor(g.float_type, (batch, height * width, row)), (batch, height, width, row))
    for axis in g.near(g.choice([[1, 2], [2, 1], [1]]), [0, 1], [1, 3], [3, 2]):
        y = g.maybe_shared(roll(g, y, axis))
    if g.chance(0.6):
        batch, height, width, row = y.shape
        y = ops.reshape(y, (batch, height // 2, 2, width // 2, 2, row))
        y = ops.transpose(y, g.near([0, 1, 3, 2, 4, 5], [1, 0, 3, 2, 4, 5], [0, 1, 3, 2, 5, 4]))
        windows = product(y.shape[1:3])
        ops.reshape(y, g.choice([(y.shape[0] * windows, 4, row), (y.shape[0], windows, 4 * row)]))
