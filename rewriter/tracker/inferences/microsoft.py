"""onnxruntime's own operators, as published models use them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from onnx import TensorProto

from ...dims import Size, maximum
from ...graph.facts import FLOAT, INT32, Facts, Shape
from ...graph.nodes import Node
from ..fallback import infer_unknown
from ..registry import INFERENCES, CannotRun, Inference, fresh, ranked, replaced, single
from . import images, indexing, linear, normalizations, recurrent, windows
from .attention import by_heads
from .elementwise import broadcast_shapes


def _infers(names: str, domain: str = "com.microsoft") -> Callable[[Inference], Inference]:
    def register(function: Inference) -> Inference:
        @functools.wraps(function)
        def guarded(node: Node, *operands: Facts | None) -> Facts | Sequence[Facts]:
            try:
                return function(node, *operands)
            except (CannotRun, TypeError, LookupError, AttributeError, ValueError, ZeroDivisionError):
                return infer_unknown(node)  # no schema has checked the node, so it may have any form

        INFERENCES.update({f"{domain}::{name}": guarded for name in names.split()})
        return function

    return register


def _with_last(x: Facts, size: Size) -> Shape | None:
    return x.shape and (*x.shape[:-1], size)


def _channels_first(x: Facts) -> Facts:
    return Facts(x.dtype, x.shape and (x.shape[0], x.shape[-1], *x.shape[1:-1]))


def _channels_last(x: Facts) -> Facts:
    return Facts(x.dtype, x.shape and (x.shape[0], *x.shape[2:], x.shape[1]))


_infers(
    """BiasAdd BiasDropout BiasGelu BiasSoftmax FastGelu Gelu GroupNorm Inverse LongformerAttention MoE
    QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QMoE QuickGelu RotaryEmbedding Trilu"""
)(normalizations.like_first)
_infers("QuantizeLinear")(normalizations.quantize)
_infers("DequantizeLinear")(normalizations.dequantize)
_infers("FusedConv")(windows.conv)
_infers("FusedGemm")(linear.gemm)
_infers("GridSample")(images.grid_sample)
_infers("DynamicQuantizeLSTM")(recurrent.recurrent)


@_infers("LayerNormalization SimplifiedLayerNormalization", domain="")
def layer_normalization(node: Node, x: Facts, scale: Facts, bias: Facts | None = None) -> list[Facts]:
    return [Facts(scale.dtype, x.shape), *[Facts(node.attrs.get("stash_type", FLOAT))] * 2]


@_infers("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_layer_normalization(node: Node, x: Facts, *others: Facts | None) -> list[Facts]:
    return [Facts(x.dtype, x.shape), Facts(FLOAT), Facts(FLOAT), Facts(x.dtype, x.shape)]


@_infers("SkipGroupNorm")
def skip_group_norm(node: Node, x: Facts, *others: Facts | None) -> list[Facts]:
    return [Facts(x.dtype, x.shape)] * 2


@_infers("EmbedLayerNormalization QEmbedLayerNormalization")
def embed_layer_normalization(
    node: Node, ids: Facts, segments: Facts, words: Facts, *rest: Facts
) -> list[Facts]:
    batch, length = ranked(ids, 2)
    embedded = Facts(FLOAT if "::Q" in node.op else words.dtype, (batch, length, ranked(words, 2)[1]))
    return [embedded, Facts(INT32, (batch,)), embedded]


@_infers("BiasSplitGelu")
def bias_split_gelu(node: Node, x: Facts, bias: Facts) -> Facts:
    return Facts(x.dtype, _with_last(x, ranked(x, 3)[2] // 2))


@_infers("MatMulBnb4 MatMulNBits")
def packed_matmul(node: Node, a: Facts, *others: Facts | None) -> Facts:
    return Facts(a.dtype, _with_last(a, node.attrs["N"] if node.attrs.get("transB", 1) else node.attrs["K"]))


@_infers("DynamicQuantizeMatMul MatMulIntegerToFloat")
def matmul_to_float(node: Node, a: Facts, b: Facts, scale: Facts, *others: Facts | None) -> Facts:
    return Facts(scale.dtype, linear.product_shape(a.shape, b.shape))


@_infers("FusedMatMul TransposeMatMul")
def fused_matmul(node: Node, a: Facts, b: Facts) -> Facts:
    def arranged(shape: Shape | None, side: str) -> Shape | None:
        if shape is None or len(shape) < 2:
            return shape
        if node.attrs.get(f"transBatch{side}"):
            shape = (*shape[1:-1], shape[0], shape[-1])
        return (*shape[:-2], shape[-1], shape[-2]) if node.attrs.get(f"trans{side}") else shape

    return Facts(a.dtype, linear.product_shape(arranged(a.shape, "A"), arranged(b.shape, "B")))


@_infers("QGemm")
def quantized_gemm(node: Node, *operands: Facts) -> Facts:
    shape = linear.gemm(node, operands[0], operands[3]).shape
    return Facts(operands[8].dtype if len(operands) > 8 else FLOAT, shape)


@_infers("QLinearAdd QLinearMul")
def quantized_arithmetic(node: Node, *operands: Facts) -> Facts:
    return Facts(operands[0].dtype, broadcast_shapes(operands[0].shape, operands[3].shape))


@_infers("QLinearWhere")
def quantized_where(node: Node, *operands: Facts) -> Facts:
    return Facts(operands[1].dtype, broadcast_shapes(*(operands[index].shape for index in (0, 1, 4))))


@_infers("QLinearConcat")
def quantized_concat(node: Node, scale: Facts, zero: Facts, *triples: Facts) -> Facts:
    return Facts(zero.dtype, indexing.concat(node, *triples[::3]).shape)


@_infers("QLinearAveragePool QLinearGlobalAveragePool")
def quantized_pool(node: Node, x: Facts, *others: Facts | None) -> Facts:
    is_last = node.attrs.get("channels_last")
    x = _channels_first(x) if is_last else x
    pooled = windows.global_pool(node, x) if "Global" in node.op else windows.pool(node, x)[0]
    return _channels_last(pooled) if is_last else pooled


@_infers("NhwcConv")
def channels_last_conv(node: Node, x: Facts, weights: Facts, bias: Facts | None = None) -> Facts:
    return _channels_last(windows.conv(node, _channels_first(x), _channels_first(weights)))


@_infers("GatherBlockQuantized")
def gather_quantized(node: Node, table: Facts, indices: Facts, scales: Facts, *zero: Facts) -> Facts:
    if table.shape is None or indices.shape is None or not table.dtype:
        return Facts(scales.dtype)
    packed = 8 // node.attrs.get("bits", 4) if table.dtype == TensorProto.UINT8 else 1
    unpacked = (*table.shape[:-1], table.shape[-1] * packed)
    return Facts(scales.dtype, replaced(unpacked, node.attrs.get("gather_axis", 0), *indices.shape))


@_infers("Attention QAttention")
def attention(node: Node, x: Facts, weights: Facts, *others: Facts | None) -> list[Facts]:
    is_quantized = "::Q" in node.op
    dtype = others[0].dtype if is_quantized and others[0] else x.dtype
    batch, length, _ = ranked(x, 3)
    hidden = node.attrs.get("qkv_hidden_sizes", [ranked(weights, 2)[1] // 3] * 3)[2]
    past = _optional(others, 6 if is_quantized else 2)
    if past is None:
        return [Facts(dtype, (batch, length, hidden)), Facts(dtype)]
    present = ranked(past, 5)
    if not node.attrs.get("past_present_share_buffer"):
        present = replaced(present, 3, present[3] + length)
    return [Facts(dtype, (batch, length, hidden)), Facts(dtype, present)]


def _optional(operands: Sequence[Facts | None], index: int) -> Facts | None:
    return operands[index] if index < len(operands) else None


@_infers("MultiHeadAttention")
def multi_head_attention(node: Node, q: Facts, *others: Facts | None) -> list[Facts]:
    heads, k, v, past = node.attrs["num_heads"], *(_optional(others, index) for index in (0, 1, 5))
    if q.shape is None or k is None or v is None:  # packed operands have heads of one size
        shape = q.shape and (*q.shape[:2], q.shape[2] * (q.shape[4] if len(q.shape) == 5 else 1))
        return [Facts(q.dtype, shape), *[Facts(q.dtype)] * 3]
    batch, length, _ = ranked(q, 3)
    (_, _, total, key_size), value_size = by_heads(k, heads), by_heads(v, heads)[3]
    if past is not None:
        shares_buffer = _optional(others, 7) is not None
        total = fresh() if shares_buffer or k.rank != 3 else total + ranked(past, 4)[2]
    presents = [Facts(q.dtype, (batch, heads, total, size)) for size in (key_size, value_size)]
    return [Facts(q.dtype, (batch, length, heads * value_size)), *presents, Facts(q.dtype)]


@_infers("GroupQueryAttention")
def group_query_attention(node: Node, q: Facts, k: Facts | None, *others: Facts | None) -> list[Facts]:
    heads, key_heads = node.attrs["num_heads"], node.attrs["kv_num_heads"]
    batch, length, hidden = ranked(q, 3)
    head_size = hidden // (heads + 2 * key_heads if k is None else heads)
    result, past, total = Facts(q.dtype, (batch, length, heads * head_size)), others[1], single(others[4])
    if past is None:
        return [result, *[Facts(q.dtype, (batch, key_heads, fresh(), head_size))] * 2]
    # The past may be a buffer with room to spare, which the present then shares.
    shape = ranked(past, 4)
    present = fresh() if total is None or node.attrs.get("sliding_window_cache") else maximum(shape[2], total)
    return [result, *[Facts(past.dtype, replaced(shape, 2, present))] * 2]
