"""Shapes, and changes of shape."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from rewriter import Declined, Size, Value, need, op, product, reshape, static

from . import lowering

ALLOWZERO_OPSET = 14
END = 2**63 - 1


def exact_reshape(x: Value, shape: Sequence[Size]) -> Value:
    """As `reshape`, but it does not decline where a dim may be 0 and there is no allowzero."""
    try:
        return reshape(x, shape)
    except Declined:
        return _reshape_literally(x, op.integers(shape), shape)


def _reshape_literally(x: Value, target: Value, shape: Sequence[Size]) -> Value:
    """A 0 in the target copies a dim of x. So where x is empty, a Slice first makes those dims 0 too.

    The Slice ends at the element count. That is 0, or else at least every dim.
    """
    axes = [axis for axis, size in enumerate(shape) if not size > 0]
    if not axes:
        return op.Reshape(x, target)
    wide = x if axes[-1] < x.rank else op.Unsqueeze(x, list(range(x.rank, axes[-1] + 1)))
    return op.Reshape(op.Slice(wide, [0] * len(axes), [product(x.shape)] * len(axes), axes), target)


@lowering("Reshape(x, target, allowzero=1)")
def lower_allowzero(x: Value, target: Value, out: Value) -> Value:
    """Without allowzero a Reshape copies a dim for each 0, so such a dim has to be 0 by then."""
    try:
        return reshape(x, out.shape)
    except Declined:
        return _reshape_literally(x, target, out.shape)


@lowering("Shape(x, start=start, end=end)")
def lower_shape_range(x: Value, start: int | None, end: int | None) -> Value:
    """A part of a shape is a Slice of the whole."""
    need(start or end is not None, "it is the whole")
    return op.Slice(op.Shape(x), [start or 0], [END if end is None else end])


@lowering("Size(x)")
def lower_size(x: Value) -> Value:
    """Size is the product of the shape."""
    need(x.rank, "a scalar has no dims")
    return op.ReduceProd(op.Shape(x), keepdims=0)


@lowering("(Flatten | Squeeze | Unsqueeze)(x, *_)")
def lower_view(x: Value, out: Value) -> Value:
    """Every view is a Reshape."""
    with contextlib.suppress(Declined):
        if (view := reshape(x, out.shape)).op == "Reshape":
            return view
    if op.opset >= ALLOWZERO_OPSET:
        return op.Reshape(x, out.shape, allowzero=1)
    return _reshape_literally(x, op.integers(out.shape), out.shape)


@lowering("DepthToSpace(x, blocksize=block, mode=mode)")
def lower_depth_to_space(x: Value, block: int, mode: str | None) -> Value:
    """DepthToSpace splits the channels and moves two of their parts behind the rows and the columns."""
    batch, channels, height, width = x.shape
    depth = static(channels) // block**2
    parts, order = (
        ((depth, block, block), (0, 1, 4, 2, 5, 3))
        if mode == "CRD"
        else ((block, block, depth), (0, 3, 4, 1, 5, 2))
    )
    moved = op.Transpose(exact_reshape(x, (batch, *parts, height, width)), perm=order)
    return exact_reshape(moved, (batch, depth, height * block, width * block))


@lowering("Expand(x, target)")
def lower_expand(x: Value, target: Value) -> Value:
    """Expand is a product with ones."""
    return op.Mul(x, op.ConstantOfShape(target, value=op.constant([1], x.dtype).array))
