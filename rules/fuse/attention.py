"""Spelled-out attention becomes the Attention operator."""

from __future__ import annotations

from onnx import TensorProto

from rewriter import VIEWS, Phase, Size, Value, need, op, product, reshape, rule, static

from ..analysis.attention_blocks import Block, behind_weights, read_block
from ..analysis.attention_masks import additive_mask, cast, fills_with_lowest_half, masks_may_be_nan
from ..analysis.attention_products import as_matmul, permuted
from ..analysis.attention_tokens import are_of_the_same_tokens
from .attention_operands import LIMITS, need_attention
from .grouped_heads import without_repeated_heads
from .rotary import KERNEL_TYPES

# Later ones run the operator's function body, up to twice as slowly as the unfused block.
LAST_OPSET_WITH_KERNEL = 24
WEIGHTS = "weights := (Softmax | Where | Cast)(*_) | View((Softmax | Where | Cast)(*_), *_)"


@rule(
    f"(MatMul | Einsum)({WEIGHTS}, _)",
    f"Einsum(_, {WEIGHTS})",
    phase=Phase.FUSE,
    gives_up=LIMITS,
)
def fuse_attention(weights: Value, out: Value) -> Value:
    """`softmax(q @ k + mask) @ v` becomes Attention, with its scale, soft cap and masks in any spelling."""
    need_attention()
    need(op.opset <= LAST_OPSET_WITH_KERNEL, "runtimes have an Attention kernel only for opsets 23 and 24")
    softmax, is_guarded = behind_weights(weights)
    block = read_block(softmax)
    _, v, order = as_matmul(out.producer, weights)
    weighted = tuple(out.shape[order.index(axis)] for axis in range(out.rank))
    types = {x.dtype for x in (block.q, v, *(scores for _, scores in block.maskings))}
    need(types.issubset(KERNEL_TYPES), "runtimes have no kernel for the type")
    is_wide = TensorProto.FLOAT in types or fills_with_lowest_half(block)
    dtype = TensorProto.FLOAT if is_wide else TensorProto.FLOAT16
    shape = _shape_of_scores(block)
    batch, heads = shape[0], static(shape[1])
    need(v.rank >= 2 and weighted[:-1] == weights.shape[:-1], "the values enlarge the result")
    need(0 not in (*shape, block.q.shape[-1], v.shape[-1]), "kernels refuse empty tensors")
    q = _by_head(block.q, block.product, batch, heads, may_share=False)
    k = op.Transpose(_by_head(block.k, block.product, batch, heads), perm=(0, 1, 3, 2))
    values = _by_head(v, weights, batch, heads)
    need(k.shape[:3] == values.shape[:3], "keys and values differ in heads or length")
    mask = additive_mask(block, shape, dtype, is_guarded)
    operands = [cast(x, dtype) for x in (q, k, values)]
    result = op.Attention(*operands, mask, scale=block.scale, softcap=block.softcap)
    # In self-attention, a NaN token makes its values NaN, and so the result, in spite of a guard.
    if is_guarded and (masks_may_be_nan(block) or not are_of_the_same_tokens(block.q, block.k, v)):
        result = op.Where(op.IsNaN(result), _weighted_by_zero(operands[2], heads), result)
    return permuted(reshape(cast(result, out.dtype), weighted), order)


def _weighted_by_zero(values: Value, heads: int) -> Value:
    """What a guard makes of a row of NaN weights: 0, but NaN in the columns whose values are not all finite."""
    shared = without_repeated_heads(values) or values
    zeros = op.ReduceSum(op.Mul(shared, 0), [2])
    count = shared.shape[1]
    return (
        zeros if count in (1, heads) else op.Gather(zeros, [h * count // heads for h in range(heads)], axis=1)
    )


def _shape_of_scores(block: Block) -> tuple[Size, ...]:
    """As [batch, heads, queries, keys], though a block may merge the first two or have no heads at all."""
    *leading, queries, keys = block.product.shape
    split = block.q.producer.inputs[0].shape if block.q.op in VIEWS else ()
    for shape in (*block.shapes, split):
        if len(shape) == 4 and product(shape[:2]) == product(leading) and isinstance(shape[1], int):
            return (*shape[:2], queries, keys)
    if len(leading) > 2 and isinstance(heads := product(leading[1:]), int):
        return leading[0], heads, queries, keys
    return product(leading), 1, queries, keys


def _by_head(x: Value, scores: Value, batch: Size, heads: Size, may_share: bool = True) -> Value:
    """An operand of a product with `scores`' leading axes, as [batch, heads, rows, columns]."""
    own = (1,) * (scores.rank - x.rank) + x.shape[:-2]
    leading = scores.shape[:-2]
    if own != leading:  # MatMul broadcasts it over the last of the leading axes, so groups of heads share it
        kept = next(axis for axis, size in enumerate(own) if size != leading[axis])
        group = product(leading[kept:])
        is_shared = may_share and product(own[kept:]) == 1 and isinstance(group, int) and heads % group == 0
        need(is_shared, "an operand is broadcast over the batch")
        heads //= group
    return reshape(x, (batch, heads, *x.shape[-2:]))
