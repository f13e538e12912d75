"""Operators with their result shapes, each in the many spellings that exporters use."""

from collections.abc import Sequence

import numpy as np
from onnx import numpy_helper

from .builder import Builder, need
from .sizes import Dim, Shape, combine, is_static, product, replaced
from .value import BOOL, FLOAT16, FLOAT32, INT32, INT64, TOLERANCE, Value, element_type

END = 2**63 - 1


def cast(x: Value, dtype: np.dtype) -> Value:
    g = x.builder
    if x.is_float and dtype.kind != "f":  # discontinuous, and undefined outside the type's range
        need(x.tame and not x.tolerance and dtype.kind != "u" and dtype.itemsize >= 4)
    if g.opset >= 15 and g.chance(0.1):
        result = g.node("CastLike", [x, g.constant(0, dtype)], x.shape, dtype)
    else:
        result = g.node("Cast", [x], x.shape, dtype, to=element_type(dtype))
    if dtype == FLOAT16 != x.dtype:  # onnxruntime itself drops some of these casts
        result.tolerance = TOLERANCE[FLOAT16]
    return result


def shape_of(x: Value) -> Value:
    return x.builder.node("Shape", [x], (x.rank,), INT64)


def read_dim(x: Value, axis: int) -> Value:
    """One dim of a tensor, as a vector of one element."""
    g = x.builder
    match g.randrange(5):
        case 0 | 1 if g.opset >= 15:
            end = None if axis == x.rank - 1 else g.axis(axis + 1, x.rank)
            return g.node("Shape", [x], (1,), INT64, start=g.axis(axis, x.rank), end=end)
        case 2:
            return gather(shape_of(x), g.constant([g.axis(axis, x.rank)]), 0)
        case 3:
            return sliced(shape_of(x), 0, axis, axis + 1)
    return unsqueeze(gather(shape_of(x), g.constant(g.axis(axis, x.rank)), 0), [0])


def compute_dim(g: Builder, dim: Dim) -> Value:
    """A vector of one element that holds the dim: a constant, read from a shape, or by its formula."""
    static = is_static(dim)
    if static and g.chance(0.85):
        return g.constant([dim])
    holder = g.find(lambda value: dim in value.shape)
    if not static and dim.formula and (not holder or g.chance(0.5)):
        operator, *operands = dim.formula
        return g.node(operator, [compute_dim(g, operand) for operand in operands], (1,))
    if not holder:
        return g.constant([dim]) if static else g.runtime_number(dim, (1,))
    value = read_dim(holder, g.choice([axis for axis, held in enumerate(holder.shape) if held == dim]))
    match g.randrange(14):
        case 0:
            return cast(cast(value, g.choice([INT32, FLOAT32])), INT64)
        case 1:
            return g.unary("Abs", value)
    return value


def compute_scalar(g: Builder, dim: Dim) -> Value:
    return g.constant(dim) if is_static(dim) else squeeze(compute_dim(g, dim), [0])


def compute_shape(g: Builder, shape: Shape) -> Value:
    if is_static(*shape) and (not shape or g.chance(0.8)):
        return g.constant(shape)
    if g.chance(0.5) and (holder := g.find(lambda value: value.shape == tuple(shape))):
        return shape_of(holder)
    return concat([compute_dim(g, dim) for dim in shape], 0)


def reshape(x: Value, shape: Shape) -> Value:
    g, target = x.builder, list(shape)
    g.require(lambda before, after: before == after, product(x.shape), product(shape))
    literal = g.opset >= 14 and g.chance(0.2)
    copied = [axis for axis, dim in enumerate(x.shape[: len(shape)]) if dim == shape[axis]]
    if not literal and g.chance(0.3):
        target = [0 if axis in copied and g.chance(0.7) else dim for axis, dim in enumerate(target)]
    inferred = g.randrange(len(shape)) if shape and g.chance(0.35) else None
    if inferred is not None:
        g.require(lambda others: others > 0, product(replaced(shape, inferred)))
        target[inferred] = -1
    for axis, dim in enumerate(shape):
        # Where a computed 0 copies a dim that is not 0, the optimizer differs on purpose.
        if not literal and axis not in copied and axis != inferred:
            g.require(lambda size, copy: size > 0 or copy == 0, dim, x.shape[axis] if axis < x.rank else 1)
    return g.node("Reshape", [x, compute_shape(g, target)], shape, allowzero=1 if literal else None)


def spell_axes(g: Builder, axes: Sequence[int], rank: int) -> list[int]:
    return [g.axis(axis, rank) for axis in (g.sample(axes, len(axes)) if g.opset >= 11 else sorted(axes))]


def unsqueeze(x: Value, axes: Sequence[int]) -> Value:
    g, rank, dims = x.builder, x.rank + len(axes), iter(x.shape)
    axes = [axis % rank for axis in axes]
    shape = [1 if axis in axes else next(dims) for axis in range(rank)]
    return g.node("Unsqueeze", [x], shape, axes=spell_axes(g, axes, rank))


def squeeze(x: Value, axes: Sequence[int]) -> Value:
    g = x.builder
    g.require(lambda *sizes: set(sizes) == {1}, *(x.shape[axis] for axis in axes))
    shape = [dim for axis, dim in enumerate(x.shape) if axis not in axes]
    if 1 not in shape and g.chance(0.15):
        g.require(lambda *sizes: 1 not in sizes, *shape)
        return g.node("Squeeze", [x], shape)
    return g.node("Squeeze", [x], shape, axes=spell_axes(g, axes, x.rank))


def transpose(x: Value, perm: Sequence[int]) -> Value:
    need(len(perm) == x.rank)
    is_default = list(perm) == list(reversed(range(x.rank))) and (x.rank == 0 or x.builder.chance(0.5))
    shape = [x.shape[axis] for axis in perm]
    return x.builder.node("Transpose", [x], shape, perm=None if is_default else perm)


def swap_last(x: Value) -> Value:
    return transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def concat(parts: Sequence[Value], axis: int) -> Value:
    g, first = parts[0].builder, parts[0]
    need(all(part.rank == first.rank > 0 for part in parts))
    need(len({(part.dtype, replaced(part.shape, axis)) for part in parts}) == 1)
    shape = replaced(first.shape, axis, sum(part.shape[axis] for part in parts))
    return g.node("Concat", parts, shape, axis=g.axis(axis, first.rank))


def slice_length(size: int, start: int, end: int, step: int) -> int:
    # Going backwards, ONNX moves a start that lies before the axis onto it. Python takes nothing.
    return len(range(size)[max(start, -size) : end : step])


def sliced(x: Value, axis: int, start: Dim, end: Dim, step: int = 1) -> Value:
    g, axis = x.builder, axis % x.rank
    need(step == 1 or g.opset >= 10)
    length = combine(slice_length, x.shape[axis], start, end, step)
    starts, ends = ([bound] if is_static(bound) else compute_dim(g, bound) for bound in (start, end))
    steps = [step] if step != 1 or (g.opset >= 10 and g.chance(0.5)) else None
    # onnx's inference, on which onnxruntime relies, overlooks the steps where the axes are left out.
    axes = [g.axis(axis, x.rank)] if axis or step != 1 or g.chance(0.7) else None
    return g.node(
        "Slice", [x], replaced(x.shape, axis, length), starts=starts, ends=ends, axes=axes, steps=steps
    )


def split(x: Value, axis: int, sizes: Sequence[Dim]) -> list[Value]:
    g = x.builder
    if len(set(sizes)) == 1 and g.chance(0.5):
        how = {"num_outputs": len(sizes)} if g.opset >= 18 else {}
    else:
        how = {"split": list(sizes) if is_static(*sizes) else compute_shape(g, sizes)}
    kinds = [(x.dtype, replaced(x.shape, axis, size)) for size in sizes]
    return g.results("Split", [x], kinds, axis=g.axis(axis, x.rank), **how)


def gather(x: Value, indices: Value, axis: int) -> Value:
    g = x.builder
    spelled = g.axis(axis, x.rank) if axis or g.chance(0.5) else None
    return g.node("Gather", [x, indices], replaced(x.shape, axis, *indices.shape), axis=spelled)


def expand(x: Value, shape: Shape) -> Value:
    g = x.builder
    result = g.broadcast(x.shape, shape)
    if shape and g.opset >= 11 and g.chance(0.25):  # how tracing spells expand(-1, ...)
        kept = (None,) * len(shape) + x.shape
        target = compute_shape(
            g, [-1 if dim == kept[axis] else dim for axis, dim in enumerate(shape, -len(shape))]
        )
        ones = filled(g, target.shape, 1, INT64)
        is_kept = g.node(
            "Equal", [target, g.node("Mul", [ones, g.constant(-1)], ones.shape)], ones.shape, BOOL
        )
        target = g.elementwise("Where", is_kept, ones, target)
    else:
        target = compute_shape(g, shape)
    return g.node("Expand", [x, target], result)


def tile(x: Value, repeats: Shape) -> Value:
    g = x.builder
    return g.node("Tile", [x, compute_shape(g, repeats)], [a * b for a, b in zip(x.shape, repeats)])


def filled(g: Builder, shape: Shape, number: float, dtype: np.dtype) -> Value:
    fill = numpy_helper.from_array(np.array([number]).astype(dtype))
    is_default = number == 0 and dtype == FLOAT32
    return g.node(
        "ConstantOfShape", [compute_shape(g, shape)], shape, dtype, value=None if is_default else fill
    )


def count_up(g: Builder, start: Dim, end: Dim, step: int = 1) -> Value:
    length = combine(lambda *bounds: len(range(*bounds)), start, end, step)
    return g.node("Range", [compute_scalar(g, bound) for bound in (start, end, step)], (length,))


def pad(
    x: Value, pads: Sequence[tuple[int, int]], value: float | None = None, mode: str | None = None
) -> Value:
    g = x.builder
    for dim, widths in zip(x.shape, pads):
        if mode and any(widths):
            need(min(widths) >= 0)
            g.require(lambda size, widest: size > widest, dim, max(widths))
        elif min(widths) < 0:
            g.require(lambda size, cut: size > cut, dim, -sum(min(width, 0) for width in widths))
    shape = [dim + sum(widths) for dim, widths in zip(x.shape, pads)]
    axes = (
        [axis for axis, widths in enumerate(pads) if any(widths)] if g.opset >= 18 and g.chance(0.3) else []
    )
    flat = [pads[axis][side] for side in (0, 1) for axis in axes or range(x.rank)]
    return g.node("Pad", [x], shape, pads=flat, value=value, mode=mode, axes=axes or None)


def reduce(operator: str, x: Value, axes: Sequence[int], keep: bool = True) -> Value:
    g, axes = x.builder, [axis % x.rank for axis in axes]
    shape = [1 if axis in axes else dim for axis, dim in enumerate(x.shape) if keep or axis not in axes]
    spelled = None if len(axes) == x.rank and g.chance(0.5) else spell_axes(g, axes, x.rank)
    if spelled and min(spelled) < 0:  # onnxruntime ignores negative axes of an empty tensor
        g.require(lambda count: count > 0, product(x.shape))
    return g.node(operator, [x], shape, axes=spelled, keepdims=None if keep and g.chance(0.5) else int(keep))


def matmul(a: Value, b: Value) -> Value:
    g = a.builder
    need(a.rank and b.rank and a.dtype == b.dtype)
    g.require(lambda left, right: left == right, a.shape[-1], b.shape[-min(2, b.rank)])
    columns = b.shape[-1:] if b.rank > 1 else ()
    return g.node("MatMul", [a, b], (*g.broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns))


def linear(x: Value, width: int) -> Value:
    g = x.builder
    need(x.rank)
    y = matmul(x, g.weight(x.dtype, (x.shape[-1], width)))
    return y + g.weight(x.dtype, (width,)) if g.chance(0.5) else y


def softmax(x: Value, axis: int, operator: str = "Softmax") -> Value:
    return x.builder.unary(operator, x, axis=x.builder.axis(axis, x.rank))
