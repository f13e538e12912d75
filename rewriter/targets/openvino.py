"""OpenVINO 2026.5 on a CPU."""

from .target import Target

OPENVINO = Target(
    "openvino",
    summary="OpenVINO, which fuses the long forms of composites itself.",
    without=["Flatten", "Pad(mode=wrap)"],  # its Flatten of an empty tensor has the wrong shape
    avoids=["Attention"],  # which runs, but is slower at decoding than grouped query heads are
)
