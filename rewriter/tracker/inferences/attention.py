"""The default domain's Attention."""

from __future__ import annotations

from ...graph.facts import Facts, Shape
from ...graph.nodes import Node
from ..registry import CannotRun, infers, ranked


def by_heads(x: Facts, heads: int | None) -> Shape:
    """Batch, heads, length and head size, of an operand that may have its heads in its last axis."""
    if x.rank != 3:
        return ranked(x, 4)
    if heads is None or heads < 1:
        raise CannotRun("it needs the number of heads for an operand of rank 3")
    batch, length, hidden = ranked(x, 3)
    return batch, heads, length, hidden // heads


@infers("Attention")
def attention(
    node: Node,
    q: Facts,
    k: Facts,
    v: Facts,
    mask: Facts | None = None,
    past: Facts | None = None,
    *rest: Facts,
) -> list[Facts]:
    if None in (q.shape, k.shape, v.shape):
        return [Facts(q.dtype), Facts(q.dtype), Facts(v.dtype), Facts(q.dtype)]
    batch, heads, queries, _ = by_heads(q, node.attrs.get("q_num_heads"))
    _, key_heads, keys, key_size = by_heads(k, node.attrs.get("kv_num_heads"))
    value_size = by_heads(v, node.attrs.get("kv_num_heads"))[3]
    total = keys if past is None else keys + ranked(past, 4)[2]
    shape = (batch, queries, heads * value_size) if q.rank == 3 else (batch, heads, queries, value_size)
    return [
        Facts(q.dtype, shape),
        Facts(q.dtype, (batch, key_heads, total, key_size)),
        Facts(v.dtype, (batch, key_heads, total, value_size)),
        Facts(q.dtype, (batch, heads, queries, total)),
    ]
