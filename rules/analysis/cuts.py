"""Reading the axes that a node works on, and the parts of a tensor that Slice, Split and Gather take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from rewriter import VIEWS, Declined, Node, Size, Value, need, op, product, reshape, slice_range

LAYOUTS = VIEWS | {"Transpose"}
END = 2**63 - 1
_END_OF_INT32 = 2**31 - 1


class Cut(NamedTuple):
    """Bounds as Slice reads them: clamped to the axis, and counted from its end if negative."""

    start: Size
    end: Size
    step: int = 1

    @property
    def is_constant(self) -> bool:
        return isinstance(self.start, int) and isinstance(self.end, int)


class Piece(NamedTuple):
    """The consecutive positions from `first` up to `stop` on one axis of `source`, all of which exist."""

    source: Value
    axis: int
    first: Size
    stop: Size


def is_dims(value: Value) -> bool:
    """Whether the value is arithmetic on dims, which the engine plans by itself."""
    contents = value.facts.contents
    return contents is not None and None not in contents and value.rank <= 1


def axis_of(node: Node) -> int:
    """The node's `axis` attribute, counted from the front of its first operand."""
    rank = node.inputs[0].rank
    need(rank, "a scalar has no axis")
    return int(node.attrs["axis"] % rank)


def integers_of(value: Value) -> tuple[int, ...]:
    """The elements of a small integer constant. Declines for any other value."""
    if value.facts.ints is None:
        raise Declined("a value is not a small constant of integers", value)
    return value.facts.ints


def order_of(transpose: Node) -> list[int]:
    """The operand's axis that each axis of a Transpose's result comes from."""
    rank = transpose.inputs[0].rank
    return [axis % rank for axis in transpose.attrs.get("perm") or range(rank)[::-1]]


def before_layouts(value: Value) -> Value:
    """The value of which this one is a view or a Transpose, or else itself."""
    while value.op in LAYOUTS:
        value = value.producer.inputs[0]
    return value


def axis_ahead(layout: Node, axis: int) -> int | None:
    """Where an axis of a Transpose's or a view's result is in its operand, unless it is regrouped."""
    if layout.op == "Transpose":
        return order_of(layout)[axis]
    before, after = layout.inputs[0].shape, layout.out.shape
    place = product(after[:axis]), after[axis], product(after[axis + 1 :])
    for own, size in enumerate(before):
        if size == place[1] and (product(before[:own]), size, product(before[own + 1 :])) == place:
            return own
    return None


def laid_out(layout: Node, x: Value, resized: Mapping[int, int]) -> Value:
    """A Transpose or a view on another operand. `resized` maps the result's axes that change to those of x."""
    if layout.op == "Transpose":
        return op.like(layout, x)
    sizes = enumerate(layout.out.shape)
    return reshape(x, [x.shape[resized[axis]] if axis in resized else size for axis, size in sizes])


def reduced_axes(node: Node) -> list[int]:
    """The axes of a reduction, in order and counted from the front. There may be none."""
    if node.op in ("ArgMax", "ArgMin"):
        return [axis_of(node)]
    rank, given = node.inputs[0].rank, node.operand(1)
    if axes := () if given is None else integers_of(given):
        need(rank, "a scalar has no axis")
        return sorted({axis % rank for axis in axes})
    return [] if node.attrs.get("noop_with_empty_axes") else list(range(rank))


def padding_of(pad: Node) -> tuple[list[int], list[int]]:
    """What a Pad adds ahead of each axis and behind it."""
    need(pad.attrs["mode"] == "constant", "it does not pad with a constant")
    rank, amounts, axes = pad.out.rank, integers_of(pad.inputs[1]), pad.operand(3)
    need(min(amounts, default=0) >= 0, "it crops")
    before, after = [0] * rank, [0] * rank
    for place, axis in enumerate(range(rank) if axes is None else integers_of(axes)):
        before[axis], after[axis] = amounts[place], amounts[place + len(amounts) // 2]
    return before, after


def cuts_of(node: Node) -> dict[int, Cut]:
    """What a Slice takes from each axis that it names."""
    x, starts, ends = node.inputs[:3]
    axes, steps = node.operand(3), node.operand(4)
    count = len(starts.contents)
    return {
        axis % x.rank: Cut(start, END if end == _END_OF_INT32 and step > 0 else end, step)
        for axis, start, end, step in zip(
            range(count) if axes is None else integers_of(axes),
            starts.contents,
            ends.contents,
            [1] * count if steps is None else integers_of(steps),
        )
    }


def taken(length: Size, cut: Cut) -> tuple[Size, Size]:
    """The first position that a cut takes from an axis, and how many it takes."""
    if (span := slice_range(length, *cut)) is None:
        raise Declined("runtimes disagree on what the Slice takes")
    return span


def need_piece(value: Value) -> Piece:
    """As `piece_of`, but declines if the value is no such piece."""
    if (piece := piece_of(value)) is None:
        raise Declined("a value is not one piece of an axis", value)
    return piece


def piece_of(value: Value) -> Piece | None:
    """Where a result of Slice, Split or Gather lies in its source, if it is one piece of it."""
    node = value.node
    if node is None or node.op not in ("Slice", "Split", "Gather"):
        return None
    x = node.inputs[0]
    try:
        if node.op == "Slice":
            cuts = cuts_of(node).items()
            narrowed = [(a, cut) for a, cut in cuts if cut.step != 1 or value.shape[a] != x.shape[a]]
            if len(narrowed) != 1 or narrowed[0][1].step != 1:
                return None
            axis, cut = narrowed[0]
            first = taken(x.shape[axis], cut)[0]
        elif node.op == "Split":
            axis = axis_of(node)
            first = sum(earlier.shape[axis] for earlier in node.outputs[: node.outputs.index(value)])
        else:
            axis, indices = axis_of(node), node.inputs[1].facts.ints
            if not indices or node.inputs[1].rank != 1 or indices[0] < 0 <= indices[-1]:
                return None
            if indices != tuple(range(indices[0], indices[0] + len(indices))):
                return None
            first = indices[0] + (x.shape[axis] if indices[0] < 0 else 0)
        return Piece(x, axis, first, first + value.shape[axis])
    except Declined:
        return None


def settled(cut: Cut, length: Size) -> Cut:
    """The same cut, with constant bounds where the axis' length allows, at best counted from the front."""
    if cut.step < 0:
        return cut
    return Cut(_settled_bound(cut.start, length), _settled_bound(cut.end, length), cut.step)


def _settled_bound(index: Size, length: Size) -> Size:
    if isinstance(index, int) and index <= 0:
        return max(index + length, 0) if index and isinstance(length, int) else index
    if index == END or index >= length:
        return END
    return (
        index - length
        if isinstance(index - length, int) and not isinstance(index, int) and index >= 0
        else index
    )


def sliced(x: Value, cuts: Mapping[int, Cut]) -> Value:
    """`x` cut on these axes by one Slice, or by none."""
    kept = {axis: cut for axis in sorted(cuts) if (cut := settled(cuts[axis], x.shape[axis])) != (0, END, 1)}
    if not kept:
        return x
    starts, ends, steps = map(list, zip(*kept.values()))
    return op.Slice(x, starts, ends, list(kept), None if set(steps) == {1} else steps)


def joined(parts: list[Value], axis: int) -> Value:
    """The parts side by side."""
    return parts[0] if len(parts) == 1 else op.Concat(*parts, axis=axis)
