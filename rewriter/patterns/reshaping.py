"""The cheapest safe way to say a change of shape."""

from __future__ import annotations

from collections.abc import Sequence

from ..dims import Dim, Kind, Size, divide_exactly
from ..graph.facts import Shape
from ..graph.nodes import Declined, Value
from .builder import op
from .site import ACTIVE_SITE


def reshape(x: Value, shape: Sequence[Size]) -> Value:
    """`x` in another shape of the same element count, right at every size, with at most one new operator.

    The rule declines if the model's opset cannot say that.
    """
    shape, before = tuple(shape), x.facts.shape
    if shape == before:
        return x
    result = _view_without_dims(x, shape) or _dynamic_view(x, shape)
    if result.facts.shape != shape:  # the tracker need not be able to solve for a -1 what the rule knows
        result.facts = result.facts._replace(shape=shape)
    return result


def constant_target(before: Shape | None, shape: Shape) -> list[int] | None:
    """A target without `allowzero` in which 0 and -1 stand for the dynamic dims, if there is a safe one."""
    target = _with_copies(before, shape)
    if any(size == 0 and not _is_copy(before, shape, axis) for axis, size in enumerate(shape)):
        return None
    open_axes = [axis for axis, entry in enumerate(target) if not isinstance(entry, int)]
    if len(open_axes) == 1 and all(size > 0 for axis, size in enumerate(shape) if axis != open_axes[0]):
        target[open_axes.pop()] = -1
    return None if open_axes else target  # type: ignore[return-value]


def _view_without_dims(x: Value, shape: Shape) -> Value | None:
    """One operator that needs no dim at run time."""
    before = x.facts.shape
    if (target := constant_target(before, shape)) is not None:
        return op.Reshape(x, target)
    if _has_allowzero() and all(isinstance(size, int) for size in shape):
        return op.Reshape(x, shape, allowzero=1)
    if before is None:
        return None
    if (axes := added_unit_axes(before, shape)) is not None:
        return op.Unsqueeze(x, axes)
    if (axes := added_unit_axes(shape, before)) is not None:
        return op.Squeeze(x, axes)
    # No Flatten: tract refuses one over dynamic dims, and OpenVINO gets an empty one wrong.
    return None


def _dynamic_view(x: Value, shape: Shape) -> Value:
    for size in set(shape).difference(x.facts.shape or ()):
        atoms = size.atoms if isinstance(size, Dim) else ()
        if any(atom.kind is Kind.FLOOR and isinstance(atom.args[1], Dim) for atom in atoms):
            raise Declined("the target would need the division that a -1 does for free")
    if _has_allowzero():
        return op.Reshape(x, shape, allowzero=1)
    if all(size > 0 or _copies_its_zero(x.facts.shape or (), axis, size) for axis, size in enumerate(shape)):
        return op.Reshape(x, shape)
    raise Declined("a dim may be 0, and there is no allowzero")


def _has_allowzero() -> bool:
    return ACTIVE_SITE.get().model.admits("Reshape", ["allowzero"])


def _copies_its_zero(before: Shape, axis: int, size: Size) -> bool:
    """Whether the dim that a 0 in the target would copy is then 0 too."""
    return axis < len(before) and (
        before[axis] == size or (size != 0 and divide_exactly(before[axis], size) is not None)
    )


def _is_copy(before: Shape | None, shape: Shape, axis: int) -> bool:
    return before is not None and axis < len(before) and before[axis] == shape[axis]


def _with_copies(before: Shape | None, shape: Shape) -> list[Size]:
    return [
        0 if not isinstance(size, int) and _is_copy(before, shape, axis) else size
        for axis, size in enumerate(shape)
    ]


def added_unit_axes(short: Shape, long: Shape) -> list[int] | None:
    """The axes to insert if `long` is `short` with unit axes added."""
    axes, index = [], 0
    for axis, size in enumerate(long):
        if index < len(short) and size == short[index]:
            index += 1
        elif size == 1:
            axes.append(axis)
        else:
            return None
    return axes if index == len(short) else None
