"""Operators that only move elements."""

import itertools

import numpy as np

from .. import ops
from ..builder import Builder, need
from ..ops import END
from ..sizes import RUNS, Dim, Shape, combine, in_run, is_static, product, replaced
from ..value import FLOAT32, INT32, INT64, Value
from .registry import motif, step, wander


def any_axis(g: Builder, x: Value) -> int:
    need(x.rank)
    return g.randrange(x.rank)


def some_axes(g: Builder, rank: int) -> list[int]:
    need(rank)
    return g.sample(range(rank), g.choice([1, g.randint(1, rank)]))


def factors(g: Builder, dim: Dim) -> Shape:
    if is_static(dim):
        divisor = g.choice([n for n in range(1, 9) if dim % n == 0])
        return divisor, dim // divisor
    return dim.formula[1:] if dim.formula and dim.formula[0] == "Mul" else g.choice([(1, dim), (dim, 1)])


def regrouped(g: Builder, shape: Shape) -> Shape:
    """Another shape with as many elements."""
    if not shape:
        return (1,) * g.randrange(3)
    axis = g.randrange(len(shape))
    match g.randrange(7):
        case 0 | 1:
            return (*shape[:axis], product(shape[axis : axis + 2]), *shape[axis + 2 :])
        case 2 | 3:
            return replaced(shape, axis, *factors(g, shape[axis]))
        case 4:
            return tuple(g.sample(shape, len(shape)))
        case 5:
            return tuple(dim for dim in shape if dim != 1)
    return shape


@step("views", "axes", "views of arithmetic")
def reshape(g: Builder, x: Value) -> Value:
    earlier = g.find(lambda value: value is not x and product(value.shape) == product(x.shape))
    return ops.reshape(x, earlier.shape if earlier and g.chance(0.3) else regrouped(g, x.shape))


@step("views", "axes", "reductions", "growing")
def unsqueeze(g: Builder, x: Value) -> Value:
    count = g.choice([1, 1, 2])
    return ops.unsqueeze(x, g.sample(range(x.rank + count), count))


@step("views", "axes", "reductions", "slices")
def squeeze(g: Builder, x: Value) -> Value:
    units = [axis for axis, dim in enumerate(x.shape) if dim == 1]
    return ops.squeeze(x, [units[index] for index in some_axes(g, len(units))])


@step("views")
def flatten(g: Builder, x: Value) -> Value:
    axis = any_axis(g, x)
    return g.node(
        "Flatten", [x], (product(x.shape[:axis]), product(x.shape[axis:])), axis=g.axis(axis, x.rank)
    )


@step("axes", "transposes", "views of arithmetic", "reductions")
def transpose(g: Builder, x: Value) -> Value:
    return ops.transpose(x, g.sample(range(x.rank), x.rank))


@step("slices", "padding")
def slice_one_axis(g: Builder, x: Value) -> Value:
    axis, stride = any_axis(g, x), g.choice([1, 1, 1, 1, 2, 3, -1, -1, -2])
    dim = x.shape[axis]
    bounds = [0, 1, 2, -1, -2, 5, -9, dim, dim - 1, dim // 2, g.dim()]
    start, end = (0, END) if stride > 0 else (-1, -END)
    start, end = (usual if g.chance(0.55) else g.choice(bounds) for usual in (start, end))
    return ops.sliced(x, axis, start, end, stride)


@step("slices")
def slice_several_axes(g: Builder, x: Value) -> Value:
    axes, shape = some_axes(g, x.rank), x.shape
    starts, ends = [g.choice([0, 0, 1, -2]) for _ in axes], [g.choice([END, 2**31 - 1, 3, -1]) for _ in axes]
    for axis, start, end in zip(axes, starts, ends):
        shape = replaced(shape, axis, combine(ops.slice_length, shape[axis], start, end, 1))
    return g.node("Slice", [x], shape, starts=starts, ends=ends, axes=[g.axis(a, x.rank) for a in axes])


@step("slices", "growing")
def concat(g: Builder, x: Value) -> Value:
    axis, parts = any_axis(g, x), [x]
    for _ in range(g.randrange(3)):
        make = g.choice([g.tensor, g.weight, lambda *_: x])
        parts.insert(
            g.randint(0, len(parts)), make(x.dtype, replaced(x.shape, axis, g.choice([0, 1, g.dim()])))
        )
    if len(parts) == 3 and g.chance(0.5):
        parts[:2] = [ops.concat(parts[:2], axis)]
    return ops.concat(parts, axis)


@step("slices")
def gather(g: Builder, x: Value) -> Value:
    axis = any_axis(g, x)
    dim = x.shape[axis]
    if g.chance(0.15):
        return ops.gather(x, ops.count_up(g, g.choice([0, 0, 1]), dim), axis)
    count = dim if is_static(dim) else 2
    choices = [0, -1, [0], [-1], [-1, 0], [[0], [count - 1]], range(count), range(1, count), range(-count, 0)]
    indices = np.array(g.choice([*choices, range(count)[::-1], range(0, count, 2)]), int)
    g.require(lambda size: bool(((-size <= indices) & (indices < size)).all()), dim)
    need(g.opset >= 11 or (indices >= 0).all())
    return ops.gather(x, g.constant(indices, g.choice([INT64, INT64, INT32])), axis)


@step("padding")
def pad(g: Builder, x: Value) -> Value:
    axes = some_axes(g, x.rank)
    pads = [g.choices([0, 0, 1, 2, -1], k=2) if axis in axes else (0, 0) for axis in range(x.rank)]
    return ops.pad(x, pads, g.choice([None, 0, 1]), g.choice([None, None, None, "edge", "reflect"]))


@step("growing", "views of arithmetic")
def expand(g: Builder, x: Value) -> Value:
    shape = (*g.shape(g.choice([0, 0, 1])), *(g.dim() if dim == 1 else g.choice([1, dim]) for dim in x.shape))
    y = ops.expand(x, shape[g.choice([0, 0, 1]) :])
    return y + g.tensor(y.dtype, g.choice([y.shape, y.shape[1:], x.shape])) if g.chance(0.3) else y


@step("growing")
def tile(g: Builder, x: Value) -> Value:
    need(x.rank)
    return ops.tile(x, [g.choice([1, 1, 1, 2, g.dim()]) for _ in x.shape])


@step()
def identity(g: Builder, x: Value) -> Value:
    if g.chance(0.6):
        return g.unary("Identity", x)
    return g.unary("Dropout", x, ratio=g.choice([None, 0.0, 0.5]))


@step()
def triangle(g: Builder, x: Value) -> Value:
    need(x.rank >= 2)
    return g.node("Trilu", [x, g.choice([None, g.constant(g.randint(-1, 2))])], x.shape, upper=g.randrange(2))


@step()
def resize(g: Builder, x: Value) -> Value:
    need(g.opset >= 13 and x.rank in (2, 4) and x.is_float)
    g.require(lambda count: count > 0, product(x.shape))
    scales = [1] * (x.rank - 2) + g.choices([1, 1, 2, 0.5, 1.25], k=2)
    shape = [combine(lambda size, scale: int(size * scale), *pair) for pair in zip(x.shape, scales)]
    g.require(lambda count: count > 0, product(shape))
    if shape == list(x.shape):  # onnxruntime then copies, whatever the scales say
        scales = [1] * x.rank
    how = [g.constant(scales, FLOAT32)] if g.chance(0.5) else [None, ops.compute_shape(g, shape)]
    return g.node("Resize", [x, None, *how], shape, mode=g.choice([None, "linear"]))


@motif(3)
def cut_and_join(g: Builder) -> None:
    x = g.pick()
    axis = any_axis(g, x)
    dim = x.shape[axis]
    cuts = g.choice([[0, dim], [0, dim // 2, dim], [0, 1, dim], [0, 1, 2, dim]])
    spans = list(itertools.pairwise(cuts))
    match g.randrange(4):
        case 0:
            parts = ops.split(x, axis, [end - start for start, end in spans])
        case 1:
            need(dim in (1, 2, 3, 4))
            parts = [ops.gather(x, g.constant(g.near(index, 0)), axis) for index in range(dim)]
            parts = [ops.unsqueeze(part, [axis]) for part in parts] if g.chance(0.5) else parts
        case _:
            spans[-1] = (spans[-1][0], g.choice([dim, END]))
            parts = [ops.sliced(x, axis, g.near(start, 0, 1), g.near(end, -1)) for start, end in spans]
    if g.chance(0.5) and parts[0].rank == x.rank:
        ops.concat(g.near(parts, parts[::-1], parts[:-1] or parts), g.near(axis, 0))
    else:
        for part in parts:
            wander(g, part, "arithmetic")


@motif()
def gather_in_parts(g: Builder) -> None:
    table = g.weight(g.float_type, (6, 3))
    shape = (g.dim(), 2)
    indices = g.elementwise("Abs", g.input(INT64, shape))
    parts = [ops.gather(table, part, 0) for part in ops.split(indices, 1, [1, 1])]
    ops.concat(g.near(parts, parts[::-1]), g.near(1, 0, 2))


@motif(3)
def there_and_back(g: Builder) -> None:
    """Arithmetic between a change of layout and its inverse."""
    x = g.pick(range(2, 5), "fi")
    operands = [x, g.tensor(x.dtype, x.shape)][: g.randint(1, 2)]
    perm, shape, by_transpose = g.sample(range(x.rank), x.rank), regrouped(g, x.shape), g.chance(0.6)
    moved = [
        ops.transpose(y, g.near(perm, perm[::-1])) if by_transpose else ops.reshape(y, shape)
        for y in operands
    ]
    if len(moved) == 2:
        moved = [ops.concat(moved, 0) if g.chance(0.2) else g.elementwise(g.choice(["Mul", "Sub"]), *moved)]
    y = wander(g, moved[0], g.choice(["arithmetic", "arithmetic", "any"]), g.randint(0, 2))
    if by_transpose:
        ops.transpose(y, g.near(np.argsort(perm).tolist(), perm))
    else:
        ops.reshape(y, x.shape)


@motif()
def reshape_a_view_to_a_fed_target(g: Builder) -> None:
    x = wander(g, g.pick(), "views")
    shape = regrouped(g, x.shape)
    need(shape)
    g.require(lambda *sizes: min(sizes) > 0, *shape)
    # A 0 copies the view's dim, which need not be that of the view's operand.
    entries = [
        0 if x.shape[axis : axis + 1] == (dim,) and g.chance(0.3) else dim for axis, dim in enumerate(shape)
    ]
    target = g.input(INT64, (len(shape),), feeds=[np.array(in_run(entries, run)) for run in range(RUNS)])
    if 0 not in entries and g.chance(0.4):
        target = g.elementwise("Max", target, g.constant(g.near(1, 0)))
    is_literal = g.opset >= 14 and 0 not in entries and g.chance(0.6)
    g.node("Reshape", [x, target], shape, allowzero=1 if is_literal else None)


@motif()
def swap_axes_in_three_dims(g: Builder) -> None:
    x = g.pick([4])
    a, b, rows, columns = x.shape
    swapped = ops.transpose(ops.reshape(x, (a * b, rows, columns)), g.near([0, 2, 1], [1, 0, 2]))
    wander(
        g, ops.reshape(swapped, g.near((a, b, columns, rows), (b, a, columns, rows), x.shape)), "transposes"
    )


@motif()
def space_to_depth(g: Builder) -> None:
    batch, channels, height, width = g.shape(4)
    x = g.tensor(g.float_type, (batch, channels, height * 2, width * 2))
    if g.chance(0.3):
        y = g.node("SpaceToDepth", [x], (batch, channels * 4, height, width), blocksize=2)
    else:
        corners = g.choice([[(0, 0), (0, 1), (1, 0), (1, 1)], [(0, 0), (1, 0), (0, 1), (1, 1)]])
        y = ops.concat([ops.sliced(ops.sliced(x, 2, row, END, 2), 3, col, END, 2) for row, col in corners], 1)
    if g.chance(0.3):
        g.node(
            "DepthToSpace", [y], x.shape, blocksize=2, mode=g.choice([None, "CRD"]) if g.opset >= 11 else None
        )


@motif()
def overwrite_rows(g: Builder) -> None:
    x = g.pick(kinds="fi")
    rows = x.shape[0]
    if is_static(rows) and g.chance(0.6):
        indices = g.constant(g.near(range(rows), range(rows)[::-1], range(1, rows)))
    else:
        indices = ops.count_up(g, g.near(0, 1), rows)
    updates = g.tensor(x.dtype, replaced(x.shape, 0, *indices.shape))
    indices = ops.unsqueeze(indices, [1])
    if g.chance(0.25):
        g.node("GatherND", [x, indices], updates.shape)
    else:
        reduction = g.near(None, "add") if g.opset >= 16 and x.dtype == FLOAT32 else None
        g.node("ScatterND", [x, indices, updates], x.shape, reduction=reduction)
