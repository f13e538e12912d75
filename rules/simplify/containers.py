"""Sequences and optionals whose elements are in plain sight."""

from rewriter import Node, Value, need, op, rule

from ..analysis.cuts import axis_of

_MAX_STACKED = 8  # each tensor that is stacked needs an Unsqueeze
_BUILT = "(SequenceConstruct | SequenceEmpty)(*items, **_)"


@rule(f"SequenceInsert({_BUILT}, x, position)")
def insert_at_construction(items: list[Value], x: Value, position: int | None) -> Value:
    """Inserting into a sequence of known tensors builds a longer one."""
    place = len(items) if position is None else position
    return op.SequenceConstruct(*items[:place], x, *items[place:])


@rule("SequenceErase(SequenceConstruct(*items), position)")
def erase_at_construction(items: list[Value], position: int | None) -> Value:
    """Erasing from a sequence of known tensors builds a shorter one."""
    place = -1 if position is None else position
    need(len(items) > 1 and -len(items) <= place < len(items), "nothing would be left")
    return op.SequenceConstruct(*(item for index, item in enumerate(items) if index != place % len(items)))


@rule("SequenceAt(SequenceConstruct(*items), position)")
def read_constructed_sequence(items: list[Value], position: int) -> Value:
    """Reading from a sequence of known tensors gives the tensor."""
    need(-len(items) <= position < len(items), "the position is out of range")
    return items[position]


@rule("ConcatFromSequence(SequenceConstruct(*items), axis=axis, new_axis=is_stacked)")
def concat_constructed_sequence(items: list[Value], axis: int, is_stacked: int) -> Value:
    """Joining a sequence of known tensors is a Concat."""
    if is_stacked:
        computed = [item for item in items if not item.is_constant]
        need(len(computed) <= _MAX_STACKED, "it would take many more nodes")
        items = [op.Unsqueeze(item, [axis]) for item in items]
    return op.Concat(*items, axis=axis)


@rule("SequenceAt(SplitToSequence(x, axis=axis, keepdims=0), position)")
def gather_instead_of_unbinding(x: Value, axis: int, position: Value) -> Value:
    """One of the slices of a tensor is gathered from it directly."""
    need(position.rank == 0, "the position is not a scalar")
    return op.Gather(x, position, axis=axis)


@rule("SplitToSequence(x, *_)")
def split_instead_of_sequence(x: Value, out: Value) -> Value:
    """A SplitToSequence into a known number of pieces is a Split, if the sequence is only taken apart."""
    pieces = out.facts.items or ()
    need(pieces and all(piece.rank == x.rank for piece in pieces), "the pieces are not known")
    need(all(map(_needs_only_items, out.users)), "the sequence would stay")
    axis = axis_of(out.producer)
    sizes = [piece.shape[axis] for piece in pieces if piece.shape is not None]
    return op.SequenceConstruct(*op.Split(x, sizes, axis=axis, outputs=len(sizes)))


def _needs_only_items(user: Node) -> bool:
    if user.op == "SequenceAt":
        return user.inputs[1].facts.ints is not None
    return user.op == "SequenceLength" or (user.op == "ConcatFromSequence" and not user.attrs["new_axis"])


@rule("ConcatFromSequence(sequence := SplitToSequence(x, *_), axis=axis, new_axis=is_stacked)")
def cancel_split_and_concat(x: Value, sequence: Value, axis: int, is_stacked: int) -> Value:
    """Joining the pieces of a tensor on the axis that it was split on gives the tensor."""
    split = sequence.producer
    need(axis % x.rank == axis_of(split), "the axes differ")
    need(split.attrs["keepdims"] or split.operand(1) is None, "runtimes disagree on whether the axis stays")
    need(is_stacked != split.attrs["keepdims"], "the rank changes")
    return x


@rule("OptionalGetElement(Optional(x, **_))")
def unwrap_optional(x: Value) -> Value:
    """Unwrapping an optional that was just built gives its element."""
    return x


@rule("OptionalGetElement(x)")
def drop_unwrapping_of_tensor(x: Value) -> Value:
    """A tensor or a sequence is its own element."""
    need(x.dtype or x.facts.kind == "sequence", "it may be an optional")
    return x
