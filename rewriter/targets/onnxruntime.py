"""onnxruntime on a CPU."""

from .target import Target

ONNXRUNTIME = Target(
    "onnxruntime",
    summary="Whatever is fastest in onnxruntime on a CPU, its own operators included.",
    domains={"com.microsoft": 1},
    prefers=["move_negation_to_table"],
)
