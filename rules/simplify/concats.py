"""Concat, and what takes its result apart again."""

import itertools

from rewriter import Size, Unshared, Value, need, op, reshape, rule

from ..analysis.cuts import Cut, Piece, axis_of, is_dims, joined, need_piece, piece_of, sliced

MAX_PARTS = 64  # flattening a long chain of Concats would else take quadratic time, or worse


@rule("Concat(*parts)")
def flatten_concats(parts: list[Value], out: Value) -> Value | None:
    """A Concat takes the parts of an inner Concat on the same axis directly."""
    if not any(part.op == "Concat" for part in parts) or is_dims(out):
        return None
    axis = out.producer.attrs["axis"]
    flat: list[Value] = []
    for part in parts:
        is_inner = part.op == "Concat" and not part.is_shared
        is_inner = is_inner and (
            part.producer.attrs["axis"] == axis or axis_of(part.producer) == axis_of(out.producer)
        )
        flat += part.producer.inputs if is_inner else [part]
    need(flat != parts, "no inner Concat on this axis would go")
    need(len(flat) <= max(MAX_PARTS, len(set(parts)) * 2), "it would have too many parts")
    return op.Concat(*flat, axis=axis)


@rule("Concat(*parts)")
def rejoin_pieces(parts: list[Value], out: Value) -> Value | None:
    """Neighbouring pieces of one tensor that are put side by side again need not be cut apart."""
    if sum(part.op in ("Slice", "Split", "Gather") for part in parts) < 2 or is_dims(out):
        return None
    axis = axis_of(out.producer)
    runs: list[tuple[Piece | None, list[Value]]] = []
    for part in parts:
        piece, last = piece_of(part), runs[-1][0] if runs else None
        if piece and last and piece[:3] == (last.source, axis, last.stop) and last.axis == axis:
            runs[-1] = (last._replace(stop=piece.stop), [*runs[-1][1], part])
        else:
            runs.append((piece, [part]))
    new = []
    for piece, members in runs:
        if piece is None or len(members) == 1:
            new += members
        elif (piece.first, piece.stop) == (0, piece.source.shape[axis]):
            new.append(piece.source)
        elif Cut(piece.first, piece.stop).is_constant and all(map(_goes_with_its_user, members)):
            new.append(sliced(piece.source, {axis: Cut(piece.first, piece.stop)}))
        else:
            new += members
    need(len(new) < len(parts), "no parts are neighbours in their source")
    return joined(new, axis)


def _goes_with_its_user(value: Value) -> bool:
    return not value.is_shared and value.op != "Split"


@rule("(Slice | Split | Gather)(whole := Concat(*parts), *_)")
def take_from_parts(whole: Value, parts: list[Value], outs: list[Value]) -> dict[Value, Value]:
    """A piece of a Concat comes straight from the parts that hold it."""
    need(not is_dims(whole), "dims are planned")
    axis, used = axis_of(whole.producer), [value for value in outs if value.uses]
    covers = []
    for value in used:
        piece = need_piece(value)
        need(piece.axis == axis, "it does not take one piece of the joined axis")
        covers.append(_cover(parts, piece))
    slices = sum(cut is not None for cover in covers for _, cut in cover)
    concats = sum(len(cover) > 1 for cover in covers)
    need(slices + concats <= 1 + (not whole.is_shared), "it would take more nodes")
    need(not concats or not whole.is_shared, "the Concat would stay")
    results = {
        value: joined([part if cut is None else sliced(part, {axis: cut}) for part, cut in cover], axis)
        for value, cover in zip(used, covers)
    }
    need(all(old.shape == new.shape for old, new in results.items()), "less would be known of the shape")
    return results


def _cover(parts: list[Value], piece: Piece) -> list[tuple[Value, Cut | None]]:
    """The parts that a piece overlaps, with the cut to make in those that it does not take whole."""
    cover: list[tuple[Value, Cut | None]] = []
    for part, (offset, end) in zip(parts, _extents(parts, piece.axis)):
        if piece.first <= offset and end <= piece.stop:
            cover.append((part, None))
        elif not (end <= piece.first or piece.stop <= offset):
            need(piece.first <= offset or offset <= piece.first, "the piece may start in any part")
            need(piece.stop >= offset, "the piece may end in any part")
            cut = Cut(0 if piece.first <= offset else piece.first - offset, piece.stop - offset)
            need(isinstance(cut.start, int), "the start would have to be computed")
            need(
                isinstance(cut.end, int) or isinstance(piece.stop - end, int),
                "the end would have to be computed",
            )
            cover.append((part, cut))
    need(cover, "the piece is empty")
    # Runtimes skip an empty part, whatever its other dims are.
    others = {(*part.shape[: piece.axis], *part.shape[piece.axis + 1 :]) for part in parts}
    need(len(others) == 1, "the parts' other dims may differ")
    return cover


def _extents(parts: list[Value], axis: int) -> list[tuple[Size, Size]]:
    return list(itertools.pairwise([0, *itertools.accumulate(part.shape[axis] for part in parts)]))


@rule("Gather(whole := Concat(*parts), index, axis=_)")
def pick_stacked_part(whole: Value, parts: list[Value], index: int, out: Value) -> Value:
    """One position of a Concat lies in one of its parts."""
    axis = axis_of(out.producer)
    need(axis == axis_of(whole.producer) and not is_dims(whole), "the axes differ")
    first = index + whole.shape[axis] if index < 0 else index
    cover = _cover(parts, Piece(whole, axis, first, first + 1))
    need(len(cover) == 1, "the position may lie in several parts")
    part, cut = cover[0]
    return reshape(part if cut is None else op.Gather(part, cut.start, axis=axis), out.shape)


@rule("Concat(first := Gather(x, _, axis=_), *rest)")
def gather_once(x: Value, first: Unshared, rest: list[Value], out: Value) -> Value:
    """Gathers from one table whose results are joined are one Gather of the joined indices."""
    need(
        rest and all(part.op == "Gather" and part.producer.inputs[0] is x for part in rest),
        "the tables differ",
    )
    need(not is_dims(out) and not any(part.is_shared for part in rest), "a Gather would stay")
    axis, gathers = axis_of(first.producer), [part.producer for part in (first, *rest)]
    indices = [gather.inputs[1] for gather in gathers]
    need(all(axis_of(gather) == axis for gather in gathers), "the axes differ")
    need(len({(each.dtype, each.rank) for each in indices}) == 1, "the indices differ in type")
    joined_axis = axis_of(out.producer) - axis
    need(0 <= joined_axis < indices[0].rank, "the joined axis is one of the table's")
    return op.Gather(x, op.Concat(*indices, axis=joined_axis), axis=axis)
