"""Operators that cut, pad or mask a tensor."""

from __future__ import annotations

import itertools

from onnx import TensorProto

from rewriter import Constant, Ints, Value, need, op, static

from . import lowering
from .reshapes import END

MAX_SLICES = 8


@lowering("Split(x, None, axis=axis, num_outputs=_)")
def give_split_sizes(x: Value, axis: int, outs: list[Value]) -> list[Value]:
    """`num_outputs` stands for equal sizes, of which the last may be smaller."""
    need(op.has("Split"), "there is no Split at all")
    return op.Split(x, [out.shape[axis] for out in outs], axis=axis, outputs=len(outs))


@lowering("Split(x, sizes, axis=axis, num_outputs=_)")
def lower_split(x: Value, sizes: Value | None, axis: int, outs: list[Value]) -> list[Value]:
    """A Split is a Slice for each part."""
    lengths = [out.shape[axis] for out in outs[:-1]]
    if sizes is None or all(isinstance(length, int) for length in lengths):
        cuts = [op.integers([cut]) for cut in itertools.accumulate(lengths)]
    else:
        cuts = list(itertools.accumulate((op.Gather(sizes, [i]) for i in range(len(lengths))), op.Add))
    return [op.Slice(x, start, end, [axis]) for start, end in zip([[0], *cuts], [*cuts, [END]])]


@lowering("Slice(x, starts, ends, axes, steps)")
def drop_unit_steps(x: Value, starts: Value, ends: Value, axes: Value | None, steps: Ints) -> Value:
    """Before opset 10 a Slice has no steps."""
    need(set(steps) == {1}, "it takes steps")
    return op.Slice(x, starts, ends, axes)


@lowering("Slice(x, starts, ends, axes, steps)")
def lower_slice(x: Value, starts: Ints, ends: Ints, axes: Ints | None, steps: Ints | None) -> Value:
    """A Slice of fixed axes gathers the indices that it passes."""
    for start, end, axis, step in zip(starts, ends, axes or itertools.count(), steps or itertools.repeat(1)):
        size = static(x.shape[axis])
        need(step > 0 or (-size <= start and end < size), "runtimes disagree on such a range")
        x = op.Gather(x, op.constant(range(size)[start:end:step], TensorProto.INT64), axis=axis)
    return x


@lowering("Gather(x, indices, axis=axis)")
def lower_gather(x: Value, indices: Constant, axis: int) -> Value:
    """A Gather of a few fixed indices joins a Slice for each."""
    need(indices.rank <= 1 and 0 < indices.array.size <= MAX_SLICES, "it has many indices")
    parts = [op.Slice(x, [i], [i + 1 or END], [axis]) for i in indices.array.ravel().tolist()]
    joined = op.Concat(*parts, axis=axis) if len(parts) > 1 else parts[0]
    return joined if indices.rank else op.Squeeze(joined, [axis])


@lowering("Pad(x, pads, value, axes, mode=mode)")
def pad_all_axes(x: Value, pads: Value, value: Value | None, axes: Ints, mode: str) -> Value:
    """Before opset 18 a Pad has pads for every axis."""
    places = {axis % x.rank: place for place, axis in enumerate(axes)}
    order = [
        places[axis] + side if axis in places else 2 * len(axes)
        for side in (0, len(axes))
        for axis in range(x.rank)
    ]
    return op.Pad(x, op.Gather(op.Concat(pads, [0], axis=0), order), value, mode=mode)


@lowering('Pad(x, pads, _, mode="wrap")')
def lower_wrapping(x: Value, pads: Ints) -> Value:
    """To wrap is to put the end ahead and the start behind, as often as it takes."""
    need(min(pads, default=0) >= 0, "it also crops")
    for axis, (before, after) in enumerate(zip(pads, pads[x.rank :])):
        size = x.shape[axis]
        if before == after == 0:
            continue
        if size >= max(before, after):
            ahead = [op.Slice(x, [-before], [END], [axis])] if before else []
            behind = [op.Slice(x, [0], [after], [axis])] if after else []
            x = op.Concat(*ahead, x, *behind, axis=axis)
        else:
            x = op.Gather(x, op.Mod(op.Range(-before, size + after, 1), size), axis=axis)
    return x


@lowering("Trilu(x, shift, upper=upper)")
def lower_triangle(x: Value, shift: Value | None, upper: int) -> Value:
    """Trilu compares each column's number with its row's."""
    rows, columns = (op.Range(0, size, 1) for size in x.shape[-2:])
    distance = op.Sub(columns, op.Unsqueeze(rows, [1]))
    is_cut = op.node("Less" if upper else "Greater", distance, 0 if shift is None else shift)
    return op.And(op.Not(is_cut), x) if x.dtype == TensorProto.BOOL else op.Where(is_cut, 0, x)


@lowering("Range(start, limit, step)")
def lower_range(start: Value, limit: Value, step: int, out: Value) -> Value:
    """The positions of as many ones count up, and that count is scaled and shifted."""
    need(out.is_integer, "floats would be rounded in another way")
    span = op.Sub(limit, start) if step > 0 else op.Sub(start, limit)
    length = op.Max(op.Div(op.Add(span, abs(step) - 1), abs(step)), 0)
    shape = op.Reshape(op.Cast(length, to=TensorProto.INT64), [1])
    ones = op.ConstantOfShape(shape, value=op.constant([True]).array)
    count = op.Cast(op.Squeeze(op.NonZero(ones), [0]), to=out.dtype)
    return op.Add(op.Mul(count, step), start)
