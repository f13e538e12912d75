"""The guard that PyTorch puts behind the Softmax of attention, where it can be shown to change nothing."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from rewriter import Phase, Unshared, Value, need, op, rule, static

from ..analysis.attention_blocks import read_block, without_scale
from ..analysis.index_maps import index_map

SAFE_SCORE = 1e25  # adding the lowest float32 to a smaller score does not overflow


@rule("MatMul(guarded := Where(IsNaN(weights), 0, weights), v)", phase=Phase.FUSE)
def drop_idle_nan_guard(guarded: Unshared, weights: Value, v: Value) -> Value:
    """Self-attention on normalized tokens has NaN weights only where a token is NaN, and then so are its values."""
    need(
        weights.op == "Softmax" and weights.dtype in (TensorProto.FLOAT, TensorProto.DOUBLE),
        "not a wide Softmax",
    )
    (v_source, _) = _projection(v, tokens_axis=2)
    block = read_block(weights)
    need(all(shape == weights.shape for shape in block.shapes), "the scores are regrouped")
    (q_source, q_size), (k_source, k_size) = (
        _projection(block.q, tokens_axis=2),
        _projection(block.k, tokens_axis=3),
    )
    need(q_source is k_source is v_source, "queries, keys and values are not of the same tokens")
    need(len(block.maskings) <= 1, "there are several masks")
    for node, scores in block.maskings:
        bounds = next(x for x in node.inputs[-2:] if x is not scores).bounds
        need(node.op == "Add" and bounds.is_finite and bounds.high < SAFE_SCORE, "the mask may not be finite")
    score = q_size * k_size * static(block.q.shape[-1])
    need(max(score, score * block.scale, block.softcap) < SAFE_SCORE, "the scores may overflow")
    return op.MatMul(weights, v)


def _projection(x: Value, tokens_axis: int) -> tuple[Value, float]:
    """The normalized tokens that `x` is a projection of, split into heads, and a bound on its magnitude."""
    layout = index_map(x)
    projected, scale = without_scale(layout.source)
    need(
        x.rank == 4 and projected.rank == 3 and isinstance(x.shape[5 - tokens_axis], int),
        "x is not split in heads",
    )
    axes = layout.axes() or []
    need(axes and (x.shape[0], x.shape[tokens_axis]) == projected.shape[:2], "the tokens are regrouped")
    tokens = [factor.place or () for factor in axes[0] + axes[tokens_axis]]
    features = [factor.place or () for factor in axes[1] + axes[5 - tokens_axis]]
    need(tokens + features == sorted(tokens + features), "the tokens are regrouped")
    shift = 0.0
    if projected.op == "Add":
        projected, bias = sorted(projected.producer.inputs, key=lambda value: value.is_constant)
        shift = _magnitude(bias)
    need(projected.op == "MatMul" and projected.shape == layout.source.shape, "x is not a projection")
    source, matrix = projected.producer.inputs
    need(source.op == "LayerNormalization" and source is source.producer.out, "the tokens are not normalized")
    need(matrix.rank == 2 and source.producer.attrs["epsilon"] > 0, "the normalization may divide by zero")
    width, (_, gain, *bias) = (
        math.prod(source.shape[source.producer.attrs["axis"] :][-1:]),
        source.producer.inputs,
    )
    need(
        source.producer.attrs["axis"] in (-1, 2) and isinstance(width, int),
        "it is not each token that is normalized",
    )
    # A normalized element is at most sqrt(width). The rest of the factor allows for a variance that is rounded off.
    normalized = 1e4 * math.sqrt(width) * _magnitude(gain) + sum(map(_magnitude, bias))
    return source, (normalized * _magnitude(matrix) * width + shift) * max(scale, 1)


def _magnitude(constant: Value) -> float:
    array = constant.array
    size = float(np.maximum(array.max(initial=0), -array.min(initial=0)))
    need(size < math.inf, "a weight is not finite")
    return size
