"""Rotary embedding and attention, with masks, caches and grouped heads."""

import math

import numpy as np

from .. import ops
from ..builder import Builder, need
from ..ops import END
from ..sizes import Dim
from ..value import BOOL, FLOAT16, FLOAT32, Value
from .composites import divide, same
from .registry import motif


def angles(g: Builder, x: Value, width: int, interleaved: bool) -> list[Value]:
    """Cosines and sines that broadcast against [batch, heads, length, width]."""
    batch, heads, length, _ = x.shape
    leading = g.near(g.choice([(batch, 1, length), (1, 1, length), (length,)]), (batch, heads, length), (1,))
    if g.chance(0.15):  # nothing says that both halves turn alike
        return [g.input(x.dtype, (*leading, width)) for _ in range(2)]
    half = g.input(x.dtype, (*leading, width // 2))
    if g.near(interleaved, not interleaved):
        both = ops.reshape(ops.concat([ops.unsqueeze(half, [-1])] * 2, -1), (*leading, width))
    else:
        both = ops.concat([half, half], -1)
    return [g.unary(name, both) for name in ("Cos", "Sin")]


def quarter_turn(g: Builder, x: Value, interleaved: bool) -> Value:
    half = x.shape[-1] // 2
    if interleaved:
        first, second = (ops.unsqueeze(ops.sliced(x, -1, start, END, 2), [-1]) for start in (0, 1))
    elif g.chance(0.3):
        first, second = ops.split(x, -1, [half, half])
    else:
        first, second = ops.sliced(x, -1, 0, half), ops.sliced(x, -1, half, END)
    first, second = g.near((first, second), (second, first))
    turned = ops.concat([-second, first] if g.near(True, False) else [second, -first], -1)
    return ops.reshape(turned, x.shape) if interleaved else turned


def rotate(g: Builder, *tensors: Value) -> list[Value]:
    whole, interleaved = tensors[0].shape[-1], g.opset >= 10 and g.chance(0.3)
    width = g.choice([whole, whole, 2])
    cos, sin = angles(g, tensors[0], width, interleaved)
    results = []
    for x in tensors:
        part = x if width == whole else ops.sliced(x, -1, 0, width)
        y = part * cos + quarter_turn(g, part, interleaved) * sin
        results.append(y if width == whole else ops.concat([y, ops.sliced(x, -1, width, END)], -1))
    return results


@motif(2)
def rotary_embedding(g: Builder) -> None:
    rotate(g, g.tensor(g.float_type, (*g.shape(3), g.choice([2, 4, 8]))))


@motif(2)
def rotary_embedding_from_parts(g: Builder) -> None:
    leading, half = g.shape(g.near(g.choice([2, 3, 3]), 1)), g.choice([1, 2, 4])
    x, interleaved = g.tensor(g.float_type, (*leading, 2 * half)), g.opset >= 10 and g.chance(0.5)
    if g.near(interleaved, not interleaved):
        a, b = (ops.sliced(x, -1, start, END, 2) for start in (0, 1))
    elif g.chance(0.4):
        a, b = ops.split(x, -1, [half, half])
    else:
        a, b = ops.sliced(x, -1, 0, half), ops.sliced(x, -1, half, END)
    a, b = g.near((a, b), (b, a))
    rows = [g.choice([1, dim]) if dim != 1 else g.near(1, g.dim()) for dim in leading]
    shape = g.choice(
        [(*rows, half), (*rows[1:], half), g.near((*rows[-1:], half), (*rows, 1)), (1, *rows, half)]
    )
    cos, sin = g.input(x.dtype, shape), g.input(x.dtype, g.near(shape, shape[1:]))
    parts = [a * cos - b * sin, g.elementwise(g.near("Add", "Sub"), b * same(g, cos), a * sin)]
    parts = g.near(parts, parts[::-1])
    if not interleaved:
        ops.concat(parts, g.near(-1, -2))
        return
    by_reshape = g.chance(0.3)
    columns = [
        ops.reshape(part, (*a.shape, 1)) if by_reshape else ops.unsqueeze(part, [-1]) for part in parts
    ]
    pairs = ops.concat(columns, g.near(-1, -2))
    ops.reshape(pairs, (*columns[0].shape[:-2], 2 * half))


def split_heads(g: Builder, x: Value, width: int) -> Value:
    need(x.rank == 3)
    batch, length, hidden = x.shape
    if g.near(False, True):
        return ops.reshape(x, (batch, hidden // width, length, width))
    return ops.transpose(ops.reshape(x, (batch, length, hidden // width, width)), [0, 2, 1, 3])


def projections(g: Builder, batch: Dim, length: Dim, heads: list[int], width: int) -> list[Value]:
    """Queries, keys and values as [batch, heads, length, width]."""
    if g.chance(0.5):
        lengths = [length, *[g.choice([length, g.dim()])] * 2]
        return [g.input(g.float_type, (batch, *sizes, width)) for sizes in zip(heads, lengths)]
    x, sizes = g.input(g.float_type, (batch, length, 2)), [count * width for count in heads]
    parts = (
        ops.split(ops.linear(x, sum(sizes)), -1, sizes)
        if g.chance(0.3)
        else [ops.linear(x, n) for n in sizes]
    )
    return [
        split_heads(g, part * 0.25 if g.chance(0.3) and part is parts[0] else part, width) for part in parts
    ]


def repeat_heads(g: Builder, x: Value, times: int, axis: int) -> Value:
    batch, heads, length, width = x.shape
    if times == 1 or (heads == 1 and g.chance(0.5)):
        return x
    grown = [batch, heads, length, width]
    grown.insert(axis, times)
    return ops.reshape(ops.expand(ops.unsqueeze(x, [axis]), grown), (batch, heads * times, length, width))


def visible(g: Builder, scores: Value) -> Value:
    """Which keys each query sees. Random padding leaves some rows with none."""
    batch, heads, queries, keys = scores.shape
    if g.opset < 11 or g.chance(0.5):
        shapes = [(batch, 1, 1, keys), (batch, 1, queries, keys), (queries, keys), (1, heads, queries, keys)]
        return g.input(BOOL, g.near(g.choice(shapes), (keys,), (batch, 1, queries, 1)))
    first = g.choice([0, keys - queries])
    rows, columns = ops.unsqueeze(ops.count_up(g, first, first + queries), [1]), ops.count_up(g, 0, keys)
    mask = g.elementwise("Less", columns, rows + g.near(1, 0, 2))
    if g.chance(0.3):
        mask = g.elementwise("And", mask, g.elementwise("Greater", columns, rows - 2))
    return g.elementwise("And", mask, g.input(BOOL, (batch, 1, 1, keys))) if g.chance(0.5) else mask


def masked(g: Builder, scores: Value) -> Value:
    lowest = float(np.finfo(scores.dtype).min)
    # onnxruntime skips rounding to float16 between nodes, so there the sum with a mask is not well defined.
    additive = scores.dtype != FLOAT16
    fill = g.constant(g.choice([-math.inf, lowest, lowest, -1e4]), scores.dtype)
    match g.randrange(6):
        case 0:
            return scores
        case 1:
            return scores + g.weight(scores.dtype, (1, *scores.shape[1:]))
        case 2 | 3 if additive:
            return scores + g.elementwise("Where", visible(g, scores), 0, fill)
        case 4 if additive:
            return scores + (1 - ops.cast(visible(g, scores), scores.dtype)) * fill
    if g.chance(0.5):
        return g.elementwise("Where", g.unary("Not", visible(g, scores)), fill, scores)
    return g.elementwise("Where", visible(g, scores), scores, fill)


def scaled_scores(g: Builder, queries: Value, keys: Value) -> Value:
    scale, keys = g.choice([math.sqrt(queries.shape[-1]), 4]), ops.swap_last(keys)
    match g.randrange(5):
        case 0:
            return ops.matmul(queries * scale**-0.5, keys * scale**-0.5)
        case 1:
            return ops.matmul(divide(g, queries, scale), keys)
        case 2:
            return ops.matmul(queries, keys)
    return divide(g, ops.matmul(queries, keys), scale)


@motif(6)
def attention(g: Builder) -> None:
    need(g.opset >= 9)
    batch, length, width = g.dim(), g.dim(), g.choice([2, 4])
    shared, times = g.randint(1, 2), g.choice([1, 2, 2, 3])
    queries, keys, values = projections(g, batch, length, [shared * times, shared, shared], width)
    if g.chance(0.25):
        queries, keys = rotate(g, queries, keys)
    if g.chance(0.35):
        cache = (batch, shared, g.choice(g.dims), width)
        keys, values = (ops.concat([g.input(x.dtype, cache), x], 2) for x in (keys, values))
        g.outputs += [keys, values]
    axis = g.near(2, 1)
    keys, values = (repeat_heads(g, x, times, g.near(axis, 1)) for x in (keys, values))
    scores = scaled_scores(g, queries, keys)
    if g.chance(0.15):
        scores = g.unary("Tanh", divide(g, scores, 2)) * g.near(2, 3)
    scores = masked(g, scores)
    wide = ops.cast(scores, FLOAT32) if scores.dtype == FLOAT16 and g.chance(0.5) else scores
    weights = ops.softmax(wide, g.near(-1, -2))
    weights = weights if wide is scores else ops.cast(weights, scores.dtype)
    if g.chance(0.3):
        weights = g.elementwise("Where", g.elementwise("IsNaN", weights), 0, weights)
    y = ops.matmul(weights, values)
    if g.chance(0.6):
        ops.reshape(
            ops.transpose(y, g.near([0, 2, 1, 3], [0, 1, 2, 3])), (batch, length, shared * times * width)
        )


@motif(2)
def guarded_self_attention(g: Builder) -> None:
    """On normalized tokens, where the guard against NaN may be idle."""
    batch, length, heads, width = g.dim(), g.dim(), g.randint(1, 2), 2
    x = g.input(g.float_type, (batch, length, 4))
    gain = g.weight(x.dtype, (4,))
    tokens = g.node("LayerNormalization", [x, gain], x.shape, epsilon=g.near(None, 0.0))
    queries, keys, values = (
        split_heads(g, ops.linear(same(g, tokens), heads * width), width) for _ in range(3)
    )
    scores = scaled_scores(g, queries, keys)
    weights = ops.softmax(masked(g, scores) if g.chance(0.6) else scores, g.near(-1, -2))
    ops.matmul(g.maybe_shared(g.elementwise("Where", g.elementwise("IsNaN", weights), 0, weights)), values)


@motif()
def attention_with_folded_heads(g: Builder) -> None:
    """The query heads that share keys and values lie in the rows of one matrix."""
    batch, length, others, width = g.dim(), g.dim(), g.dim(), g.choice([2, 4])
    shared, times = g.randint(1, 2), g.randint(2, 3)
    g.require(lambda *sizes: min(sizes) > 0, batch, length, others)
    unfolded = (batch, shared * times, length, width)
    queries = g.input(g.float_type, g.near(unfolded, (batch, length, shared * times, width)), tame=True)
    queries = ops.reshape(queries, (batch, shared, times * length, width))
    keys, values = (g.input(g.float_type, (batch, shared, others, width), tame=True) for _ in range(2))
    leading = g.near(g.choice([(), (batch, 1)]), (1, shared))
    match g.randrange(4):
        case 0:
            mask = None
        case 1:
            mask = g.input(g.float_type, (*leading, g.near(1, times * length), others), tame=True)
        case _:
            rows, repeats = g.near((length, times), (times, length))
            mask = g.input(g.float_type, (*leading, rows, others), tame=True)
            mask = ops.tile(mask, (*[1] * len(leading), repeats, 1))
    if g.opset >= 23 and g.chance(0.6):
        if mask:  # onnxruntime wants a row for each query
            mask = ops.expand(mask, (times * length, others))
        options = {"scale": g.choice([None, 0.25]), "is_causal": g.near(None, 1)}
        y = g.node("Attention", [queries, keys, values, mask], queries.shape, **options)
    else:
        scores = scaled_scores(g, queries, keys)
        y = ops.matmul(ops.softmax(scores + mask if mask else scores, -1), values)
    ops.reshape(y, unfolded)
