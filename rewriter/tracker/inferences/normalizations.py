"""Normalizations, quantization and the other operators whose first result has their first operand's shape."""

from __future__ import annotations

from onnx import TensorProto

from ...graph.facts import BOOL, FLOAT, Facts
from ...graph.nodes import Node
from ..registry import infers, positive_axis, words
from .elementwise import broadcast_shapes


@infers(
    *words("""CumProd CumSum GeGLU GroupNormalization Hardmax InstanceNormalization LRN LogCumSumExp
    LogSoftmax LpNormalization MeanVarianceNormalization ReverseSequence RotaryEmbedding Scatter
    ScatterElements ScatterND Softmax SwiGLU TensorScatter Trilu""")
)
def like_first(node: Node, x: Facts, *others: Facts | None) -> Facts:
    return Facts(x.dtype, x.shape)


@infers("PRelu")
def parametric_relu(node: Node, x: Facts, slope: Facts) -> Facts:
    return Facts(x.dtype, broadcast_shapes(x.shape, slope.shape))  # onnxruntime broadcasts both ways


@infers("RMSNormalization")
def rms_normalization(node: Node, x: Facts, scale: Facts) -> Facts:
    return Facts(scale.dtype, x.shape)


@infers("LayerNormalization")
def layer_normalization(node: Node, x: Facts, *weights: Facts | None) -> list[Facts]:
    shape = x.shape
    if shape is not None:
        axis = positive_axis(node.attrs.get("axis", -1), len(shape))
        shape = shape[:axis] + (1,) * (len(shape) - axis)
    statistic = Facts(node.attrs.get("stash_type", FLOAT), shape)
    return [Facts(x.dtype, x.shape), statistic, statistic]


@infers("BatchNormalization")
def batch_normalization(
    node: Node, x: Facts, scale: Facts, bias: Facts, mean: Facts, var: Facts
) -> list[Facts]:
    return [Facts(x.dtype, x.shape), *[Facts(mean.dtype, mean.shape)] * 4]


@infers("Dropout")
def dropout(node: Node, x: Facts, *settings: Facts | None) -> list[Facts]:
    return [Facts(x.dtype, x.shape), Facts(BOOL if node.operator.opset >= 10 else x.dtype, x.shape)]


@infers("Bernoulli", "EyeLike", "RandomNormalLike", "RandomUniformLike")
def like_with_type(node: Node, x: Facts) -> Facts:
    return Facts(node.attrs.get("dtype", x.dtype), x.shape)


@infers("QuantizeLinear")
def quantize(node: Node, x: Facts, scale: Facts, zero: Facts | None = None) -> Facts:
    return Facts(node.attrs.get("output_dtype") or (zero.dtype if zero else TensorProto.UINT8), x.shape)


@infers("DequantizeLinear")
def dequantize(node: Node, x: Facts, scale: Facts, zero: Facts | None = None) -> Facts:
    return Facts(node.attrs.get("output_dtype") or scale.dtype, x.shape)


@infers("DynamicQuantizeLinear")
def dynamic_quantize(node: Node, x: Facts) -> list[Facts]:
    return [Facts(TensorProto.UINT8, x.shape), Facts(FLOAT, ()), Facts(TensorProto.UINT8, ())]
