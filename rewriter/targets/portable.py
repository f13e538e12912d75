"""The default: what ran before still runs, and no slower, in each runtime."""

from .target import Target

PORTABLE = Target(
    "portable",
    summary="Runs wherever the original did. The opset stays, and no other domain appears.",
    avoids=[
        "Attention",  # its kernels have limits that the spelled-out block has not
        *("Mish", "RMSNormalization", "RotaryEmbedding"),  # MNN does not convert them
        *("ReduceL1-18", "ReduceSumSquare-18"),  # MNN overlooks their axes once these are an operand
    ],
)
