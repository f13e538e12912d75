"""The dnn module of OpenCV 5.1."""

from .target import Target

OPENCV = Target(
    "opencv",
    summary="OpenCV's dnn module, in spellings that its own fusions survive.",
    without=["Resize(axes)"],
    avoids=["Attention"],
    prefers=[
        "halve_gelu_input",  # it crashes where the gate is halved, as PyTorch does
        "flatten_constant_row",  # the LayerNorm that it makes takes only vectors
    ],
)
