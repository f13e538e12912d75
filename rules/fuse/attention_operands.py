"""An Attention operator absorbs what stands around it: scales, repeated heads, the cache and the head split."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rewriter import VIEWS, Phase, Size, Value, need, op, reshape, rule, static

from ..analysis.attention_blocks import is_movable, without_scale
from ..analysis.cuts import order_of
from ..analysis.index_maps import index_map
from .grouped_heads import without_repeated_heads

SWAP_HEADS = [0, 2, 1, 3]
LIMITS = (
    "Attention kernels may refuse an empty batch or sequence, show a NaN that a mask or guard hid, and need scores"
    " above -1e9. onnxruntime must be 1.27 or newer."
)


def need_attention() -> None:
    """An Attention that the model came with stays as it is, too: not every kernel has every form of it."""
    need(op.has("Attention"), "Attention needs opset=23, or a target that welcomes it")


@rule("Attention(q, k, v, *rest, **attributes)", phase=Phase.FUSE, group="attention")
def simplify_attention_operands(
    q: Value, k: Value, v: Value, rest: list[Value | None], attributes: Mapping[str, Any], outs: list[Value]
) -> list[Value] | None:
    """Attention scales its operands and shares keys and values among heads by itself."""
    need_attention()
    if q.rank != 4 or len(rest) > 1 or len(outs) > 1:
        return None
    (plain_q, q_scale), (plain_k, k_scale) = map(_unscaled_heads, (q, k))
    if plain_q is not q or plain_k is not k:
        scale = (attributes.get("scale") or static(q.shape[3]) ** -0.5) * q_scale * k_scale
        need(is_movable(scale), "the scale is extreme")
        return [op.Attention(plain_q, plain_k, v, *rest, **{**attributes, "scale": scale})]
    need("kv_num_heads" not in attributes, "the number of heads is an attribute")
    shared_k, shared_v = without_repeated_heads(k), without_repeated_heads(v)
    if shared_k is not None and shared_v is not None and shared_k.shape[1] == shared_v.shape[1]:
        return [op.Attention(q, shared_k, shared_v, *rest, **attributes)]
    return None


def _unscaled_heads(x: Value) -> tuple[Value, float]:
    """`x` without the factors that it got before or after its heads were split, and their product."""
    plain, scale = without_scale(x)
    if plain is x and not x.is_shared:
        layout = index_map(x)
        source, scale = without_scale(layout.source)
        if source is not layout.source:
            plain = layout._replace(source=source).build()
    return plain, scale


@rule(
    "Attention(folded := View(q, *_), k, v, mask, scale=scale, softcap=softcap)",
    phase=Phase.FUSE,
    group="attention",
)
def unfold_query_groups(
    folded: Value,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    scale: float | None,
    softcap: float,
    out: Value,
) -> Value:
    """Query heads that were folded into the rows, to share keys and values, become heads again."""
    need_attention()
    need(q.rank == folded.rank == 4 and q.shape[::3] == folded.shape[::3], "q is not regrouped heads")
    heads, groups = static(q.shape[1]), static(folded.shape[1])
    need(heads > groups > 0, "no heads are folded")
    need(heads % groups == 0 and folded.shape[2] == heads // groups * q.shape[2], "no heads are folded")
    if mask is not None:
        mask = _untiled(mask, q.shape[2])
    return reshape(op.Attention(q, k, v, mask, scale=scale, softcap=softcap), out.shape)


def _untiled(mask: Value, rows: Size, depth: int = 0) -> Value:
    """The rows of a mask that repeats them and is the same for all heads."""
    need(mask.shape[-3:-2] in ((), (1,)), "the mask differs from head to head")
    if mask.shape[-2:-1] in ((), (1,)):
        return mask
    node = mask.producer
    need(depth < 8, "the mask may differ within a group of heads")
    if node.op == "Expand":
        return op.Expand(_untiled(node.inputs[0], rows, depth + 1), [*mask.shape[:-2], rows, mask.shape[-1]])
    if node.op == "Tile":
        need(
            node.inputs[0].shape == (*mask.shape[:-2], rows, mask.shape[-1]),
            "the mask is tiled in another way",
        )
        return node.inputs[0]
    if node.op == "ReduceMax":
        need(
            node.inputs[1:] and node.inputs[1].facts.ints == (mask.rank - 1,),
            "the mask is reduced over its rows",
        )
        return op.like(node, _untiled(node.inputs[0], rows, depth + 1), node.inputs[1])
    need(
        node.op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Where", "Equal", "Cast"),
        "the mask may differ within a group of heads",
    )
    return op.like(node, *(_untiled(x, rows, depth + 1) for x in node.inputs))


@rule(
    "Attention(q, keys := Concat(past_k, k, axis=k_axis), values := Concat(past_v, v, axis=v_axis), mask,"
    " scale=scale, softcap=softcap)",
    phase=Phase.FUSE,
    group="attention",
)
def absorb_attention_cache(
    q: Value,
    keys: Value,
    past_k: Value,
    k: Value,
    k_axis: int,
    values: Value,
    past_v: Value,
    v: Value,
    v_axis: int,
    mask: Value | None,
    scale: float | None,
    softcap: float,
    out: Value,
) -> dict[Value, Value]:
    """Attention appends keys and values to the cache, and returns the longer cache."""
    need_attention()
    need(q.rank == 4 and k_axis % 4 == v_axis % 4 == 2, "the cache does not grow along the sequence")
    need(k.shape[2] == v.shape[2] and keys is not values, "keys and values are split differently")
    need(k.shape[2] == q.shape[2] or k.shape[2] > 0, "there may be no new keys, which kernels refuse")
    need(past_k.node is None and past_v.node is None, "the first parts are not inputs, so this is no cache")
    result, present_k, present_v = op.Attention(
        q, k, v, mask, past_k, past_v, scale=scale, softcap=softcap, outputs=3
    )
    return {out: result, keys: present_k, values: present_v}


@rule("Attention(q, k, v, *rest, **attributes)", phase=Phase.FUSE, group="attention")
def absorb_head_split(
    q: Value, k: Value, v: Value, rest: list[Value | None], attributes: Mapping[str, Any], outs: list[Value]
) -> list[Value] | None:
    """Attention splits and merges heads by itself if its operands have rank 3."""
    need_attention()
    if q.rank != 4:
        return None
    heads, kv_heads = q.shape[1], k.shape[1]
    need(all(isinstance(x.shape[axis], int) for x in (q, k, v) for axis in (1, 3)), "the heads are dynamic")
    merges = [_merged_heads(x) for x in (q, k, v)]
    users = outs[0].users
    is_merged_later = len(users) == 1 and users[0].op == "Transpose" and order_of(users[0]) == SWAP_HEADS
    has_one_head = heads == 1 and all(user.op in VIEWS for user in users)
    gain = sum(saved for _, saved in merges) + (1 if is_merged_later else 0 if has_one_head else -2)
    need(gain > 0, "merging the heads would take more nodes than it saves")
    counts = {"q_num_heads": heads, "kv_num_heads": kv_heads}
    results = op.Attention(*(x for x, _ in merges), *rest, **{**attributes, **counts}, outputs=len(outs))
    batch, _, queries, width = outs[0].shape
    return [op.Transpose(reshape(results[0], (batch, queries, heads, width)), perm=SWAP_HEADS), *results[1:]]


def _merged_heads(x: Value) -> tuple[Value, float]:
    """[batch, heads, rows, width] as [batch, rows, heads * width], and how many nodes that saves."""
    batch, heads, rows, width = x.shape
    node = x.node
    if node is not None and not x.is_shared and not x.is_constant:
        if node.op == "RotaryEmbedding":
            inner, saved = _merged_heads(node.inputs[0])
            return op.RotaryEmbedding(inner, *node.inputs[1:], **{**node.attrs, "num_heads": heads}), saved
        if (
            node.op == "Split"
            and node.attrs["axis"] in (1, -3)
            and not any(y.is_shared for y in node.outputs)
        ):
            inner, saved = _merged_heads(node.inputs[0])
            if saved > 0:  # the Splits that the other pieces make will merge with this one
                sizes = [piece.shape[1] * width for piece in node.outputs]
                pieces = op.Split(inner, sizes, axis=2, outputs=len(sizes))
                return pieces[node.outputs.index(x)], saved / len(sizes)
        if node.op == "Cast":
            inner, saved = _merged_heads(node.inputs[0])
            return op.like(node, inner), saved
        if node.op == "RMSNormalization" and node.attrs["axis"] in (-1, 3) and node.inputs[1].rank <= 1:
            source = node.inputs[0]
            if source.op == "Transpose" and not source.is_shared and order_of(source.producer) == SWAP_HEADS:
                return reshape(
                    op.like(node, source.producer.inputs[0], node.inputs[1]), (batch, rows, heads * width)
                ), 0
    swapped = op.Transpose(x, perm=SWAP_HEADS)
    layout = index_map(swapped)._replace(shape=(batch, rows, heads * width))
    removed = 0
    while x is not layout.source and not x.is_shared:
        removed, x = removed + 1, x.producer.inputs[0]
    return layout.build(), removed - layout.cost
