"""Operators that keep the elements in their order, and those that report a shape."""

from __future__ import annotations

from collections.abc import Sequence

from ...dims import Dim, Kind, Size, divide_exactly, floor_div, known, minimum, product
from ...graph.facts import INT64, MAX_CONTENTS, Facts, Shape
from ...graph.nodes import Node
from ...operators import DIMS
from ..registry import CannotRun, doubt_zero, fresh, fresh_shape, infers, positive_axes

MAX_RANK = 64


def viewed(x: Facts, shape: Shape | None) -> Facts:
    """The same elements in another shape."""
    is_fixed = shape is not None and all(isinstance(size, int) for size in shape)
    return Facts(x.dtype, shape, x.contents, fractions=x.fractions) if is_fixed else Facts(x.dtype, shape)


def entries(vector: Facts) -> Sequence[Size | None] | None:
    """A vector of sizes with None for each unknown one, or None if even their number is unknown."""
    if vector.contents is not None:
        return vector.contents
    count = vector.size
    return [None] * count if isinstance(count, int) and count <= MAX_RANK else None


def sizes_in(vector: Facts) -> list[Size] | None:
    """The entries of a vector that the operator needs to be non-negative."""
    if (items := entries(vector)) is None:
        return None
    for item in items:
        if item is not None:
            known().learn_at_most(0, item)
    return [fresh() if item is None else item for item in items]


@infers("Identity")
def identity(node: Node, x: Facts) -> Facts:
    return x


@infers(DIMS)
def dims(node: Node, *anchors: Facts) -> Facts:
    return Facts(node.attrs["dtype"], node.attrs["shape"], node.attrs["contents"])


@infers("Shape")
def shape(node: Node, x: Facts) -> Facts:
    if x.shape is None:
        return Facts(INT64, (fresh(),))
    sizes = x.shape[node.attrs.get("start", 0) : node.attrs.get("end")]
    return Facts(INT64, (len(sizes),), sizes if len(sizes) <= MAX_CONTENTS else None)


@infers("Size")
def size(node: Node, x: Facts) -> Facts:
    return Facts(INT64, (), None if x.shape is None else (x.size,))


@infers("Flatten")
def flatten(node: Node, x: Facts) -> Facts:
    if x.shape is None:
        return Facts(x.dtype, fresh_shape(2))
    axis = node.attrs["axis"]
    if abs(axis) > len(x.shape):
        raise CannotRun(f"axis {axis} is out of range for rank {len(x.shape)}")
    return viewed(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@infers("Unsqueeze")
def unsqueeze(node: Node, x: Facts, axes: Facts | None = None) -> Facts:
    if axes is None:
        raise CannotRun("it has no axes")
    count = axes.size
    if x.shape is None or not isinstance(count, int) or count > MAX_RANK:
        return Facts(x.dtype)
    rank = len(x.shape) + count
    if axes.ints is None:
        return Facts(x.dtype, fresh_shape(rank))
    sizes = list(x.shape)
    for axis in sorted(positive_axes(axes.ints, rank)):
        sizes.insert(axis, 1)
    return viewed(x, tuple(sizes))


@infers("Squeeze")
def squeeze(node: Node, x: Facts, axes: Facts | None = None) -> Facts:
    if x.shape is None:
        return Facts(x.dtype)
    count = 0 if axes is None else axes.size
    if axes is None or count == 0:
        # Runtimes disagree on whether empty axes mean all or none.
        is_sure = all(size == 0 or size > 1 or (size == 1 and axes is None) for size in x.shape)
        return viewed(x, tuple(size for size in x.shape if size != 1) if is_sure else None)
    if axes.ints is None:
        rank = len(x.shape) - count if isinstance(count, int) and count <= len(x.shape) else None
        return Facts(x.dtype, fresh_shape(rank))
    dropped = positive_axes(axes.ints, len(x.shape))
    for axis in dropped:
        known().learn_equal(x.shape[axis], 1)
    return viewed(x, tuple(size for axis, size in enumerate(x.shape) if axis not in dropped))


@infers("Reshape")
def reshape(node: Node, x: Facts, target: Facts) -> Facts:
    wanted = entries(target)
    if wanted is None:
        return Facts(x.dtype)
    if wanted.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in wanted):
        raise CannotRun(f"{list(wanted)} is not a valid target")
    if -1 in wanted:  # so no other entry is negative
        for entry in wanted:
            if isinstance(entry, Dim):
                known().learn_at_most(0, entry)
    allows_zero = node.attrs.get("allowzero", 0)
    if allows_zero or is_literal_target(x, wanted):
        sizes = [entry if entry == -1 or _is_size(entry) else None for entry in wanted]
    else:
        sizes = [_copying_zero(x, axis, entry) for axis, entry in enumerate(wanted)]
    unknown = [axis for axis, size in enumerate(sizes) if size is None or size == -1]
    others = [size for size in sizes if size is not None and size != -1]
    if -1 in sizes and not allows_zero:  # with allowzero, onnxruntime accepts a 0 beside the -1
        for size in others:
            known().learn_at_most(1, size)
    if x.shape is not None and not unknown:
        _learn_equal_count(x.shape, others)
    elif x.shape is not None and len(unknown) == 1 and (-1 in sizes or all(size > 0 for size in others)):
        sizes[unknown[0]] = _missing_size(x.shape, others)
    return viewed(x, tuple(fresh() if size is None or size == -1 else size for size in sizes))


def is_literal_target(x: Facts, wanted: Sequence[Size | None]) -> bool:
    """Whether a target was computed from dims so that a 0 in it can only be meant as the size 0."""
    sizes = [known().resolve(entry) for entry in wanted if entry is not None and entry != 0 and entry >= 0]
    if x.shape is None or len(sizes) < len(wanted):
        return False
    return product(sizes) == x.size or all(_is_zero_only_if_empty(size, x.shape) for size in sizes)


def _is_zero_only_if_empty(entry: Size, shape: Shape) -> bool:
    return entry in shape or _vanishes_with(product(shape), entry) or any(size <= entry for size in shape)


def _is_size(entry: Size | None) -> bool:
    return entry is not None and entry >= 0


def _copying_zero(x: Facts, axis: int, entry: Size | None) -> Size | None:
    """The size for an entry of a target in which 0 means the input's dim. None if it is unknown."""
    if entry is None or entry == -1 or entry > 0:
        return entry
    if x.shape is None or not entry >= 0:
        return None
    if axis >= len(x.shape):  # there is no dim to copy
        known().learn_at_most(1, entry)
        return entry
    copied = x.shape[axis]
    if entry == 0 or entry == copied:
        return copied
    if _vanishes_with(copied, entry):
        return entry
    doubt_zero(entry)
    return entry + copied * (1 - minimum(entry, 1))


def _vanishes_with(size: Size, other: Size) -> bool:
    """Whether `size` is 0 wherever `other` is, as `batch` is with `4 * batch`."""
    if isinstance(size, Dim) and size.kind is Kind.MIN and any(_vanishes_with(x, other) for x in size.args):
        return True
    factors = (
        other.atoms if isinstance(other, Dim) and len(other.terms) == 1 and not other.constant else [other]
    )
    return all(factor > 0 or divide_exactly(size, factor) is not None for factor in factors)


def _cancelled(a: Sequence[Size], b: Sequence[Size]) -> tuple[list[Size], list[Size], list[Size]]:
    """Both lists without the dims that they share, and those dims."""
    left, right, shared = [], list(b), []
    for size in a:
        if size in right:
            right.remove(size)
            shared.append(size)
        else:
            left.append(size)
    return left, right, shared


def _learn_equal_count(before: Shape, after: Sequence[Size]) -> None:
    left, right, shared = _cancelled(before, after)
    if all(size > 0 for size in shared):
        known().learn_equal(product(left), product(right))


def _missing_size(before: Shape, others: Sequence[Size]) -> Size | None:
    resolve = known().resolve
    left, right, shared = _cancelled(list(map(resolve, before)), list(map(resolve, others)))
    count, divisor = product(left), product(right)
    if divisor == 0 or 0 in shared:
        return None
    # ONNX forbids a 0 beside the -1, but onnxruntime accepts it with allowzero, and cancels the zeros.
    if (quotient := divide_exactly(count, divisor)) is not None and (divisor > 0 or count > 0):
        return quotient
    if not divisor > 0:
        return None
    quotient = floor_div(count, divisor)
    if isinstance(divisor, int):
        known().learn_equal(count, quotient * divisor)
    return quotient
