"""onnxruntime on a CPU."""

from .target import Target

ONNXRUNTIME = Target(
    "onnxruntime",
    summary="Whatever is fastest in onnxruntime on a CPU, its own operators included.",
    preferred_opset=23,  # the standard Attention is its fastest, but for long sequences without a mask
    domains={"com.microsoft": 1},
    prefers=[
        "conv_spellings",
        "gate_by_hard_sigmoid",
        "mark_attention_causal",
        "move_negation_to_table",
        "norm_biases",  # a bias costs a pass of its own, and BiasGelu takes twice as long as Gelu
        "residuals",  # where it knows the shapes it makes SkipLayerNormalization, which takes six times as long
        "stack_query_heads",
        "tile_long_attention",
    ],
)
