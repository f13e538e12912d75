"""Slice, Split and Pad."""

from rewriter import Declined, Phase, Size, Unshared, Value, minimum, need, op, rule

from ..analysis.cuts import (
    END,
    Cut,
    Piece,
    axis_of,
    cuts_of,
    is_dims,
    need_piece,
    padding_of,
    piece_of,
    settled,
    sliced,
    taken,
)

_MAX_SUMMED = 2**30


@rule("Slice(x, starts, ends, *_)")
def settle_slice_bounds(x: Value, starts: Value, ends: Value, out: Value) -> Value:
    """A bound that is computed from the axis' own length is a constant, counted from the end."""
    need(not (starts.is_constant and ends.is_constant), "the bounds are constants")
    need(not is_dims(out), "dims are planned")
    cuts = cuts_of(out.producer)
    new = {axis: settled(cut, x.shape[axis]) for axis, cut in cuts.items()}
    need(_dynamic_vectors(new) < _dynamic_vectors(cuts), "the bounds stay dynamic")
    return sliced(x, new)


def _dynamic_vectors(cuts: dict[int, Cut]) -> int:
    starts, ends, _ = zip(*cuts.values())
    return sum(not all(isinstance(bound, int) for bound in bounds) for bounds in (starts, ends))


@rule("Slice(inner := Slice(x, *_), *_)")
def merge_slices(x: Value, inner: Value, out: Value) -> Value:
    """A Slice of a Slice is one Slice."""
    need(all(user.op == "Slice" for user in inner.users), "the inner Slice would stay")
    need(not is_dims(out), "dims are planned")
    cuts = {axis: settled(cut, x.shape[axis]) for axis, cut in cuts_of(inner.producer).items()}
    for axis, cut in cuts_of(out.producer).items():
        cut = settled(cut, inner.shape[axis])
        cuts[axis] = _composed(cuts[axis], cut, x.shape[axis]) if axis in cuts else cut
    need(len(cuts) < 2 or _dynamic_vectors(cuts) < 2, "joining the bounds would take more nodes")
    return sliced(x, cuts)


def _composed(first: Cut, second: Cut, length: Size) -> Cut:
    step = first.step * second.step
    need(abs(step) < END, "the step is too large")
    if isinstance(length, int) and first.is_constant and second.is_constant:
        offset, size = taken(length, first)
        index, count = taken(size, second)
        start = offset + index * first.step
        end = start + count * step
        return Cut(0, 0) if count == 0 else Cut(start, minimum(end, END) if end >= 0 else -length - 1, step)
    need(first.step > 0 and second.step > 0, "a dynamic axis is reversed")
    numbers = [first.start, second.start, step, *(cut.end for cut in (first, second) if cut.end != END)]
    need(all(abs(n) < _MAX_SUMMED for n in numbers if isinstance(n, int)), "a sum of bounds may overflow")
    if second.start == 0:
        start = first.start
    else:
        need(first.start >= 0 and second.start >= 0, "a start may count from the end")
        start = first.start + second.start * first.step
    if second.end == END:
        end = first.end
    elif second.end < 0:
        need(first.step == 1 and (first.end == END or first.end < 0), "the ends count from different sides")
        end = second.end + (0 if first.end == END else first.end)
    else:
        need(first.start >= 0 and first.end >= 0 and second.end >= 0, "the ends count from different sides")
        end = first.start + second.end * first.step
        end = end if first.end == END else minimum(end, first.end)
    return Cut(start, end, step)


@rule("(Slice | Gather)(x, *_)", phase=Phase.POLISH)
def split_instead_of_slices(x: Value, out: Value) -> dict[Value, Value]:
    """Slices or Gathers that share out an axis among them are one Split."""
    need(x.is_shared and not is_dims(out), "there are no siblings")
    own = need_piece(out)
    length = x.shape[own.axis]
    need(isinstance(length, int), "the sizes would have to be computed")
    siblings = [
        user for user in x.users if user.op in ("Slice", "Gather") and user.graph is out.producer.graph
    ]
    pieces = {
        piece: user.out
        for user in (*siblings, out.producer)
        if (piece := piece_of(user.out)) and piece[:2] == own[:2] and piece.first < piece.stop
    }
    need(own in pieces, "the piece is empty")
    chain = [*_tiling(pieces, 0, own.first), own, *_tiling(pieces, own.stop, length)]
    sizes = [piece.stop - piece.first for piece in chain]
    need(len(chain) > 1 and all(isinstance(size, int) for size in sizes), "the siblings do not tile the axis")
    need(sum(sizes) == length, "the siblings do not tile the axis")
    return dict(
        zip((pieces[piece] for piece in chain), op.Split(x, sizes, axis=own.axis, outputs=len(chain)))
    )


def _tiling(pieces: dict[Piece, Value], first: Size, stop: Size) -> list[Piece]:
    """Pieces that lead from `first` to `stop` without gaps, or none."""
    paths: dict[Size, list[Piece]] = {first: []}
    for piece in sorted(
        (p for p in pieces if isinstance(p.first, int)), key=lambda p: (p.first, str(p.stop))
    ):
        if piece.first in paths:
            paths.setdefault(piece.stop, [*paths[piece.first], piece])
    return paths.get(stop, [])


@rule("Split(x, *_)", phase=Phase.POLISH)
def slice_instead_of_split(x: Value, outs: list[Value]) -> dict[Value, Value]:
    """A Split of which one piece is used is a Slice, which does not copy the others."""
    used = [value for value in outs if value.uses]
    need(len(used) == 1 and not is_dims(x), "several pieces are used")
    piece = need_piece(used[0])
    need(Cut(piece.first, piece.stop).is_constant, "the bounds would have to be computed")
    return {used[0]: sliced(x, {piece.axis: Cut(piece.first, piece.stop)})}


@rule("Split(Slice(x, [-1], _, _, [-1]), *_)")
def split_without_reversing(x: Value, outs: list[Value]) -> list[Value]:
    """Splitting a reversed axis into single positions gives the same pieces in the opposite order."""
    split = outs[0].producer
    reversed_, axis = split.inputs[0], axis_of(split)
    need(
        list(cuts_of(reversed_.producer)) == [axis] and reversed_.shape == x.shape, "the axis is not reversed"
    )
    need(all(value.shape[axis] == 1 for value in outs), "a piece would have to be reversed")
    return list(op.like(split, x, *split.inputs[1:])[::-1])


@rule("Pad(inner := Pad(x, _, fill, *_), _, other_fill, *_)")
def merge_pads(x: Value, inner: Unshared, fill: Value | None, other_fill: Value | None, out: Value) -> Value:
    """Two Pads with the same constant are one."""
    need(fill is other_fill or (_is_plain_zero(fill) and _is_plain_zero(other_fill)), "the fills may differ")
    first, second = ([*before, *after] for before, after in map(padding_of, (inner.producer, out.producer)))
    return op.Pad(x, [a + b for a, b in zip(first, second)], fill)


def _is_plain_zero(fill: Value | None) -> bool:
    return fill is None or (fill.scalar == 0 and not any(fill.array.tobytes()))


@rule("Slice(padded := Pad(x, _, fill, *_), *_)")
def pad_less(x: Value, padded: Value, fill: Value | None, out: Value) -> Value:
    """A Slice that cuts only padding, or all of it, leaves a smaller Pad or a Slice of the Pad's operand."""
    before, after = padding_of(padded.producer)
    cuts = {}
    for axis, cut in cuts_of(out.producer).items():
        need(cut.step == 1, "the Slice has steps")
        first, count = taken(padded.shape[axis], cut)
        ahead, behind = before[axis] - first, first + count - before[axis] - x.shape[axis]
        if not isinstance(ahead, int) or not isinstance(behind, int):
            raise Declined("the amounts would have to be computed")
        need(count >= max(ahead, 0) + max(behind, 0), "the Slice may take only padding")
        before[axis], after[axis] = max(ahead, 0), max(behind, 0)
        if ahead < 0 or behind < 0:
            cuts[axis] = Cut(max(-ahead, 0), behind if behind < 0 else END)
    if not any(before + after):
        return sliced(x, cuts)
    need(not cuts and not padded.is_shared, "both a Pad and a Slice would stay")
    return op.Pad(x, before + after, fill)
