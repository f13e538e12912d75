"""Operators that provably do nothing."""

from rewriter import Ints, Value, need, op, rule

from ..analysis.repeats import is_all

_INITIAL_STATES = (5, 6)  # among the operands of LSTM, GRU and RNN


@rule("Identity(x)")
def drop_identity(x: Value) -> Value:
    """Identity does nothing."""
    return x


@rule("Cast(x, **_)", "CastLike(x, _, **_)")
def drop_idle_cast(x: Value, out: Value) -> Value:
    """A cast to the type that a value already has does nothing."""
    need(x.dtype and x.dtype == out.dtype, "the types may differ")
    return x


@rule("CastLike(x, like, **attributes)")
def spell_out_cast_like(x: Value, like: Value, attributes: dict[str, int]) -> Value:
    """CastLike to a known type is a Cast, which frees the value that only gave the type."""
    need(like.dtype, "the type is unknown")
    return op.Cast(x, to=like.dtype, **attributes)


@rule("(View | Expand | Tile)(x, *_)")
def drop_idle_layout(x: Value, out: Value) -> Value:
    """An operator that keeps the order of the elements does nothing if the shape stays."""
    need(x.shape == out.shape, "the shape may change")
    return x


@rule("Slice(x, _, _, _, steps)")
def drop_whole_slice(x: Value, steps: Ints | None, out: Value) -> Value:
    """A forward Slice that keeps the shape takes everything."""
    need(x.shape == out.shape, "the shape may change")
    need(min(steps or [1]) > 0, "it may reverse an axis")
    return x


@rule("Pad(x, pads, *_)")
def drop_empty_pad(x: Value, pads: Ints) -> Value:
    """Padding by zero does nothing."""
    need(not any(pads), "it pads or crops")
    return x


@rule("Concat(*parts)")
def drop_empty_parts(parts: list[Value], out: Value) -> Value:
    """Parts of length zero add nothing to a Concat, and a Concat of one part is that part."""
    axis = out.producer.attrs["axis"]
    kept = [part for part in parts if part.facts.shape is None or part.shape[axis] != 0] or parts[:1]
    need(len(kept) < len(parts) or len(kept) == 1, "no part is known to be empty")
    return kept[0] if len(kept) == 1 else op.Concat(*kept, axis=axis)


@rule("Split(x, *_)")
def drop_split_into_one(x: Value, outs: list[Value]) -> Value:
    """A Split into one piece does nothing."""
    need(len(outs) == 1, "there are several pieces")
    return x


@rule("Dropout(x, ratio, training, **_)")
def drop_dropout(x: Value, ratio: Value | None, training: Value | None, outs: list[Value]) -> Value:
    """Dropout does nothing outside training, or with a ratio of zero."""
    is_off = training is None or training.scalar == 0
    need(is_off or (ratio is not None and ratio.scalar == 0), "it may be in training mode")
    return x


@rule("(MaxPool | LayerNormalization)(*_)")
def drop_unused_results(outs: list[Value]) -> Value | None:
    """Optional results that nobody reads need not be computed, which lets runtimes pick faster kernels."""
    if len(outs) == 1:
        return None
    need(not any(value.uses for value in outs[1:]), "they are used")
    node = outs[0].producer
    if node.op == "MaxPool":
        need(node.inputs[0].bounds.is_finite, "the faster kernel treats NaN and infinities differently")
    return op.node(node.op, *node.inputs, **node.attrs)


@rule("(LSTM | GRU | RNN)(*_)")
def drop_zero_states(outs: list[Value]) -> Value | list[Value]:
    """A recurrent layer starts from zeros by default."""
    node = outs[0].producer
    operands = [
        None if index in _INITIAL_STATES and x is not None and is_all(x, 0) else x
        for index, x in enumerate(node.inputs)
    ]
    need(operands != node.inputs, "no initial state is known to be zero")
    return op.like(node, *operands)
