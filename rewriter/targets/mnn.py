"""MNN 3.6 on a CPU."""

from .target import Target

_NOT_CONVERTED = """Attention CenterCropPad GroupNormalization IsInf IsNaN Mish Pad(mode=wrap) RMSNormalization
    RotaryEmbedding Swish""".split()
# To its Equal NaN equals NaN, and its Less puts two negative floats in the wrong order.
_NOT_ALWAYS_RIGHT = """Einsum Equal(float) Less(float) LogSoftmax Mean Pad(axes) ReduceL1 ReduceL2 ReduceLogSum
    ReduceSumSquare Split(num_outputs)""".split()

MNN = Target(
    "mnn",
    summary="MNN, without the operators that its converter lacks or misreads.",
    without=[*_NOT_CONVERTED, *_NOT_ALWAYS_RIGHT, "DequantizeLinear(block_size)"],
    avoids=["DynamicQuantizeLinear"],  # it crashes on the integer product behind it in a tied head
)
