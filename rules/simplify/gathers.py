"""Gathers and scatters whose indices are regular enough for something cheaper."""

import numpy as np

from rewriter import Constant, Phase, Size, Unshared, Value, need, op, product, reshape, rule

from ..analysis.cuts import END, Cut, axis_of, is_dims, joined, need_piece, sliced
from ..analysis.ramps import Ramp, ramp_of, ramp_of_array
from ..analysis.repeats import SIGNED_TYPES, expanded, filled, unexpanded

_SLOWER_THAN_COPYING = 16  # how many times as long ScatterND takes for a single element, at least


def _is_whole(ramp: Ramp, grid: tuple[Size, ...], length: Size) -> bool:
    """Whether the indices count through an axis of this length once."""
    if not ramp.axes:
        return length == 1 and ramp.start in (0, -1)
    return [(ramp.start, ramp.steps[axis], grid[axis]) for axis in ramp.axes] == [(0, 1, length)]


@rule("Gather(x, indices, axis=_)")
def slice_instead_of_gather(x: Value, indices: Value, out: Value) -> Value:
    """Gathering evenly spaced positions is a Slice, or nothing if it takes them all."""
    need(indices.node is not None or indices.is_constant, "the indices are an input")
    need(not is_dims(out), "dims are planned")
    axis, count = axis_of(out.producer), product(indices.shape)
    if count == 1 and x.shape[axis] == 1:
        return reshape(x, out.shape)
    need(count != 1, "one position is as quickly gathered")
    ramp = ramp_of(indices)
    need(len(ramp.axes) == 1 and indices.shape[ramp.axes[0]] == count, "positions repeat")
    if _is_whole(ramp, indices.shape, x.shape[axis]):
        return reshape(x, out.shape)
    step = ramp.steps[ramp.axes[0]]
    need(step > 0 and ramp.start >= 0, "the positions may count from the end")
    is_freed = not indices.is_shared and (indices.rank == 1 or not indices.is_constant)
    need(is_freed or (indices.is_constant and indices.rank == 1), "the indices would stay")
    return reshape(_taking(x, axis, Cut(ramp.start, ramp.start + count * step, step), count), out.shape)


def _taking(x: Value, axis: int, cut: Cut, count: Size) -> Value:
    """A Slice that stays within its axis, since the Gather that it replaces would fail otherwise."""
    result = sliced(x, {axis: cut})
    if result is not x:
        result.facts = result.facts._replace(shape=(*x.shape[:axis], count, *x.shape[axis + 1 :]))
    return result


@rule("View(picked := (Slice | Gather)(x, *_), *_)", phase=Phase.POLISH)
def gather_in_final_shape(x: Value, picked: Unshared, out: Value) -> Value:
    """Constant indices can have the shape that a view would give their axis, as when a Slice is squeezed."""
    need(not is_dims(out), "dims are planned")
    if picked.op == "Gather":
        axis, indices = axis_of(picked.producer), picked.producer.inputs[1]
        need(indices.is_constant, "the indices are computed")
    else:
        piece = need_piece(picked)
        need(piece.stop - piece.first == 1, "the Slice may not take one position")
        axis, index = piece.axis, piece.first
        index = index if isinstance(index, int) else index - x.shape[axis]
        need(isinstance(index, int), "the position would have to be computed")
        indices = op.integers(index)
    end = out.rank - (x.rank - axis - 1)
    shape = out.shape[axis:end]
    need(end >= axis and out.shape == (*x.shape[:axis], *shape, *x.shape[axis + 1 :]), "other axes change")
    need(product(shape) == indices.facts.size != 0, "other axes change, or nothing is gathered")
    return op.Gather(x, op.constant(indices.array.reshape(shape)), axis=axis)


@rule("Gather(table, repeated := (Expand | ConstantOfShape)(*_))")
def gather_before_repeating(table: Value, repeated: Unshared, out: Value) -> Value:
    """Rows are looked up once for indices that only repeat."""
    low, high, _ = repeated.bounds
    need(
        repeated.is_integer and -table.shape[0] <= int(low) and int(high) < table.shape[0],
        "an index that is never used may be invalid",
    )
    need(not is_dims(out), "dims are planned")
    return expanded(op.Gather(table, unexpanded(repeated)), out.shape)


def _columns(indices: Value) -> list[Ramp]:
    """The index into each axis, over the grid of positions that a GatherND or ScatterND visits."""
    if indices.is_constant:
        return [ramp_of_array(column) for column in np.moveaxis(indices.array, -1, 0)]
    is_stacked = indices.op == "Concat" and axis_of(indices.producer) == indices.rank - 1
    columns = indices.producer.inputs if is_stacked else [indices]
    need(all(column.shape == (*indices.shape[:-1], 1) for column in columns), "the indices are not stacked")
    return [Ramp(start, steps[:-1]) for start, steps in map(ramp_of, columns)]


def _grid_axes(columns: list[Ramp]) -> list[int]:
    """The grid's axes that the columns run along, which have to be one each, and in order."""
    axes = [axis for column in columns for axis in column.axes]
    need(all(len(column.axes) <= 1 for column in columns), "an index runs along several axes")
    need(axes == sorted(set(axes)), "the indices do not run along their own axes in order")
    return axes


@rule("GatherND(x, indices)")
def gather_along_grid(x: Value, indices: Value, out: Value) -> Value:
    """A GatherND whose indices are a grid of Ranges reads each axis on its own, and whole axes not at all."""
    columns, grid = _columns(indices), indices.shape[:-1]
    axes = _grid_axes(columns)
    partial = [axis for axis, column in enumerate(columns) if not _is_whole(column, grid, x.shape[axis])]
    need(len(partial) <= 1, "several axes are read in part")
    shape = (*(size if axis in axes else 1 for axis, size in enumerate(grid)), *x.shape[len(columns) :])
    need(shape == out.shape or not indices.is_constant, "it would take more nodes")
    for axis in partial:
        start, steps = columns[axis]
        count, step = next(((grid[a], steps[a]) for a in columns[axis].axes), (1, 1))
        positions = op.Range(start, start + count * step, step)
        is_inside = step > 0 and start >= 0 and start + (count - 1) * step < x.shape[axis]
        if is_inside or all(size > 0 for a, size in enumerate(grid) if a not in columns[axis].axes):
            x = op.Gather(x, positions, axis=axis)
        else:
            # On an empty grid the positions may be invalid, which Gather checks and GatherElements does not.
            need(
                shape == out.shape and len(columns) == x.rank, "a position that is never read may be invalid"
            )
            need(not indices.is_constant, "it would take more nodes")
            lined_up = reshape(positions, (count, *[1] * (x.rank - axis - 1)))
            spread = expanded(lined_up, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
            x = op.GatherElements(x, spread, axis=axis)
    return expanded(reshape(x, shape), out.shape)


@rule("GatherND(x, column := View(indices, *_))")
def gather_instead_of_gather_nd(x: Value, column: Value, indices: Value) -> Value:
    """A GatherND with one index for each position is a Gather."""
    need(column.shape == (*indices.shape, 1), "the indices do not only gain a last axis")
    return op.Gather(x, indices)


@rule("ScatterND(x, indices, updates)")
def join_instead_of_scatter(x: Value, indices: Value, updates: Value) -> Value:
    """A ScatterND that overwrites everything is its updates, and one on a piece of an axis is a Concat."""
    columns, grid = _columns(indices), indices.shape[:-1]
    axes = _grid_axes(columns)
    need(all(size == 1 or axis in axes for axis, size in enumerate(grid)), "positions repeat")
    need(updates.shape == (*grid, *x.shape[len(columns) :]), "the updates may have another shape")
    partial = [axis for axis, column in enumerate(columns) if not _is_whole(column, grid, x.shape[axis])]
    if not partial:
        return reshape(updates, x.shape)
    need(len(partial) == 1, "it would take more nodes")
    axis = partial[0]
    (start, steps), length = columns[axis], x.shape[axis]
    count, step = next(((grid[a], steps[a]) for a in columns[axis].axes), (1, 1))
    start = start + length if start < 0 else start
    need(step == 1 and count <= length, "the positions may not be one piece of the axis")
    block = reshape(updates, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    # A Concat copies x once more. That pays where it spares computing the indices, or a write for each element.
    is_dense = len(columns) == x.rank and count * _SLOWER_THAN_COPYING >= length
    is_at_end = start == 0 or start + count == length
    need(is_dense or (is_at_end and not indices.is_constant), "it would take more nodes, and be no faster")
    need(start >= 0 and start + count <= length, "the piece may not lie within the axis")
    before = [] if start == 0 else [sliced(x, {axis: Cut(0, start)})]
    behind = [] if start + count == length else [sliced(x, {axis: Cut(start + count, END)})]
    return joined([*before, block, *behind], axis)


@rule("ScatterND(ScatterND(x, indices, _), indices, updates)")
def drop_overwritten_scatter(x: Value, indices: Value, updates: Value) -> Value:
    """A second scatter to the same places leaves nothing of the first."""
    return op.ScatterND(x, indices, updates)


@rule("Add(ramp := Range(start, limit, delta), offset)")
def shift_range(ramp: Unshared, start: Value, limit: Value, delta: Constant, offset: Value) -> Value:
    """Adding a dim to a Range moves its bounds."""
    need(ramp.dtype in SIGNED_TYPES and offset.shape in ((), (1,)), "the offset is not one integer")
    bounds = [value.contents[0] + offset.contents[0] for value in (start, limit)]
    need(all(abs(bound) < 2**31 for bound in bounds if isinstance(bound, int)), "a bound may overflow")
    need(all(abs(size) < 2**24 for size in offset.contents if isinstance(size, int)), "a bound may overflow")
    return op.Range(*(op.integers(bound, ramp.dtype) for bound in bounds), delta)


@rule("Sub(Slice(*_), _)", "Sub(_, Slice(*_))")
def fill_even_differences(out: Value) -> Value | None:
    """The differences between neighbours in a Range are all the same."""
    ramp = ramp_of(out)
    need(not ramp.axes and not is_dims(out), "the differences vary")
    return filled(ramp.start, out) if isinstance(ramp.start, int) else None
