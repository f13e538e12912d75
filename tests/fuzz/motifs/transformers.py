"""Attention as other frameworks spell it, and what stands around it in a transformer."""

import numpy as np

from .. import ops
from ..builder import Builder, need
from ..value import BOOL, FLOAT32, Value
from .attention import masked, repeat_heads, scaled_scores, split_heads, visible
from .registry import motif

INT64 = np.dtype("int64")


def blended(g: Builder, scores: Value, keep: Value) -> Value:
    """TensorFlow's Where, as its converter writes it."""
    keep = ops.expand(keep, scores.shape) if g.chance(0.5) else keep
    hidden = g.unary("Not", g.near(keep, visible(g, scores)))
    return scores * ops.cast(keep, scores.dtype) + ops.cast(hidden, scores.dtype) * g.near(-2e38, -3.0)


def counted_triangle(g: Builder, scores: Value) -> Value:
    rows, columns = scores.shape[-2:]
    ones = ops.filled(g, (rows * columns,), g.near(1, 2), INT64)
    options = {"exclusive": g.near(1, 0), "reverse": g.near(None, 1)}
    grid = ops.reshape(g.node("CumSum", [ones, g.constant(0)], ones.shape, **options), (rows, columns))
    g.require(lambda *sizes: min(sizes) > 0, rows, columns)
    width = ops.compute_scalar(g, g.near(columns, rows))
    difference = g.elementwise("Mod", grid, width) - g.elementwise("Div", grid, width)
    return g.unary("Not", g.elementwise("Greater", difference, g.near(0, 1)))


def filled_in(g: Builder, scores: Value) -> Value:
    keep = counted_triangle(g, scores) if g.chance(0.4) else visible(g, scores)
    if scores.dtype != FLOAT32 or g.chance(0.2):
        return masked(g, scores)
    return blended(g, scores, keep) if g.chance(0.5) else g.elementwise("Where", keep, scores, -1e9)


@motif(2)
def attention_by_einsum(g: Builder) -> None:
    need(g.opset >= 12)
    sizes = {"b": g.dim(), "h": g.randint(1, 2), "q": g.dim(), "k": g.dim(), "d": 2}
    g.require(lambda *dims: min(dims) > 0, *(sizes[letter] for letter in "bqk"))

    def operand(letters: str) -> tuple[Value, str]:
        term = "".join(g.sample(letters, 4)) if g.chance(0.5) else letters
        return g.input(g.float_type, tuple(sizes[letter] for letter in term), tame=True), term

    def einsum(pairs: list[tuple[Value, str]], result: str) -> Value:
        operands, terms = zip(*g.sample(pairs, 2))
        shape = tuple(sizes[letter] for letter in result)
        return g.node("Einsum", list(operands), shape, equation=f"{','.join(terms)}->{result}")

    order = g.near("bhqk", "bhkq", "bqhk")
    weights = ops.softmax(filled_in(g, einsum([operand("bqhd"), operand("bkhd")], order)), -1)
    einsum([(weights, order), operand("bkhd")], "".join(g.sample("bqhd", 4)))


@motif(2)
def attention_with_merged_heads(g: Builder) -> None:
    need(g.opset >= 11)
    batch, heads, length, width = g.dim(), g.randint(2, 3), g.dim(), 2
    others = g.choice([length, g.dim()])
    q, k, v = (
        ops.reshape(g.input(g.float_type, (batch, heads, n, width), tame=True), (batch * heads, n, width))
        for n in (length, others, others)
    )
    scores = scaled_scores(g, q, k)
    if g.chance(0.3):
        scores = scores + g.input(g.float_type, (batch * heads, 1, others), tame=True)
    if g.chance(0.7):
        scores = ops.reshape(filled_in(g, ops.reshape(scores, (batch, heads, length, others))), scores.shape)
    ops.reshape(ops.matmul(ops.softmax(scores, g.near(-1, 1)), v), (batch, heads, length, width))


@motif()
def long_or_causal_attention(g: Builder) -> None:
    need(g.opset >= 14)
    is_long = g.chance(0.3)
    length = 640 if is_long else g.dim()
    q, k, v = (g.input(FLOAT32, (1, length, 2), tame=True) for _ in range(3))
    scores = scaled_scores(g, q, k)
    if not is_long:
        full = ops.filled(g, (length, length), g.near(-1e30, -2.0), FLOAT32)
        scores = scores + g.node("Trilu", [full, g.constant(g.near(1, 0, 2))], full.shape)
    g.outputs.append(ops.matmul(ops.softmax(scores, -1), v))


@motif()
def decoding_step(g: Builder) -> None:
    """Groups of heads that share a cache, from the tokens to the merged result."""
    need(g.opset >= 13)
    batch, length, past, width = g.dim(), g.dim(), g.dim(), 2
    groups, size = g.randint(1, 2), g.randint(2, 3)
    tokens = g.input(FLOAT32, (batch, length, 2), tame=True)
    q, k, v = (split_heads(g, ops.linear(tokens, n * width), width) for n in (groups * size, groups, groups))
    cache = [ops.concat([g.input(FLOAT32, (batch, groups, past, width), tame=True), x], 2) for x in (k, v)]
    g.outputs += cache
    k, v = (repeat_heads(g, x, size, 2) for x in cache)
    y = ops.matmul(ops.softmax(masked(g, scaled_scores(g, q, k)), -1), v)
    ops.reshape(ops.transpose(y, [0, 2, 1, 3]), (batch, length, groups * size * width))


@motif()
def prefixes_of_one_mask(g: Builder) -> None:
    need(g.opset >= 10)
    mask = g.unary("Not", g.input(BOOL, g.shape(2)))
    for _ in range(g.randint(2, 3)):
        prefix = ops.sliced(mask, -1, g.near(0, 1), g.dim())
        g.elementwise("Where", g.maybe_shared(prefix), 0, g.near(-9, -1))


@motif(2)
def biases_around_norms(g: Builder) -> None:
    need(g.opset >= 17)
    width = 8
    tokens = g.input(g.float_type, (g.dim(), g.dim(), width))

    def normalized(x: Value) -> Value:
        gain, shift = g.weight(x.dtype, (width,), g.near(True, False)), g.weight(x.dtype, (width,))
        return g.node("LayerNormalization", [x, gain, g.near(shift, None)], x.shape)

    def projected(x: Value) -> Value:
        product = ops.matmul(x, g.weight(x.dtype, (width, width)))
        return product + g.weight(x.dtype, (width,)) if g.near(True, False) else product

    x = normalized(tokens)
    inner = g.unary("Tanh", projected(x))
    if g.chance(0.5):
        projected(x)
    if g.chance(0.6):
        normalized(g.maybe_shared(projected(inner) + x))


@motif()
def resized_position_table(g: Builder) -> None:
    need(g.opset >= 13)
    shape = (1, 64, g.dim(), g.dim())
    g.require(lambda *sizes: min(sizes) > 0, *shape[2:])
    table = g.weight(FLOAT32, (1, 64, g.near(3, 1), 2))
    coordinates = g.choice(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
    operands = [table, None, None, ops.compute_shape(g, shape)]
    g.node("Resize", operands, shape, mode="cubic", coordinate_transformation_mode=coordinates)
