"""Forms of an Attention operator that select a faster kernel, for targets that have one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from onnx import TensorProto

from rewriter import Phase, Value, need, op, reshape, rule, static

from ..analysis.attention_masks import causal_diagonal
from .attention_operands import LIMITS, need_attention

TILED_ATTENTION = "com.microsoft::MultiHeadAttention"
# Scores that no longer fit a core's cache are worth tiling. On shorter sequences it takes up to 1.4 times as long.
MIN_TILED_LENGTH = 640
MANY_QUERIES = 16


@rule(
    "Attention(q, k, v, mask, *cache, **attributes)",
    phase=Phase.POLISH,
    group="attention",
    on_request=True,
    gives_up=LIMITS,
)
def mark_attention_causal(
    q: Value,
    k: Value,
    v: Value,
    mask: Value,
    cache: list[Value | None],
    attributes: Mapping[str, Any],
    outs: list[Value],
) -> list[Value]:
    """A mask that hides the later keys, and nothing else, becomes `is_causal`."""
    need_attention()
    need(len(cache) <= 2 and len(outs) <= 3, "the keys are padded, or the scores are a result")
    past = cache[0].shape[2] if cache and cache[0] else 0
    queries = q.shape[-2]
    # Versions of the specification align the diagonal differently where there are more new keys than queries.
    need(k.shape[-2] == queries, "the new keys are not those of the queries")
    need(mask.shape[-2:] == (queries, past + queries), "the mask is broadcast")
    need(causal_diagonal(mask) == past, "the mask is not known to be causal")
    return op.Attention(q, k, v, None, *cache, **{**attributes, "is_causal": 1}, outputs=len(outs))


@rule(
    "Attention(q, k, v, q_num_heads=heads, kv_num_heads=kv_heads, scale=scale)",
    phase=Phase.POLISH,
    group="attention",
    on_request=True,
)
def tile_long_attention(
    q: Value, k: Value, v: Value, heads: int | None, kv_heads: int | None, scale: float | None
) -> Value:
    """Unmasked attention over many tokens becomes an operator that never stores all of the scores."""
    need(op.has(TILED_ATTENTION), "the target has no tiled attention")
    need(q.rank == 3 and q.dtype == v.dtype == TensorProto.FLOAT, "the heads are split, or not float32")
    need(heads == kv_heads and k.shape[2] == v.shape[2], "the heads differ in number or width")
    need(all(x.shape[1] >= MIN_TILED_LENGTH for x in (q, k)), "the sequences may be short")
    return op.node(TILED_ATTENTION, q, k, v, num_heads=heads, scale=scale)


@rule(
    "Attention(q, k, v, mask, past_k, past_v, q_num_heads=heads, kv_num_heads=groups, scale=_, softcap=_)",
    phase=Phase.POLISH,
    group="attention",
    on_request=True,
)
def stack_query_heads(
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    past_k: Value,
    past_v: Value,
    heads: int,
    groups: int,
    outs: list[Value],
) -> list[Value]:
    """Query heads that share a cache become rows of one head, so that a decoding step reads the cache once."""
    need_attention()
    need(q.rank == 3 and heads > groups > 0 and len(outs) == 3, "no heads share a cache")
    batch, queries, _ = q.shape
    need(not queries >= MANY_QUERIES, "there are enough rows already")
    size = heads // groups
    width, value_width = static(q.shape[2]) // heads, static(v.shape[2]) // groups
    if mask is not None:
        need(mask.shape[-3:-1] in ((queries,), (1, queries)), "the mask differs by head, or is broadcast")
        mask = op.Tile(mask, [1] * (mask.rank - 2) + [size, 1])
    members = op.Transpose(reshape(q, (batch, queries, groups, size, width)), perm=(0, 3, 1, 2, 4))
    rows = reshape(members, (batch, size * queries, groups * width))
    attributes = {**outs[0].producer.attrs, "q_num_heads": groups}
    y, *cache = op.Attention(rows, k, v, mask, past_k, past_v, **attributes, outputs=3)
    by_token = op.Transpose(reshape(y, (batch, size, queries, groups, value_width)), perm=(0, 2, 3, 1, 4))
    return [reshape(by_token, outs[0].shape), *cache]
