"""onnxruntime 1.17 on a CPU, which many apps and distributions still ship."""

from .target import Target

_NARROW = "int8 uint8 int16 uint16"
# The kernels that have come since.
_NEWER_TYPES = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), f"{_NARROW} uint32 uint64"),
    **dict.fromkeys(
        ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), f"{_NARROW} uint32 uint64"
    ),
    **dict.fromkeys(("Max", "Min", "ArgMin", "DepthToSpace"), "int8 uint8"),
    "Neg": "int16",
    "Trilu": "bool int32",
    "Where": "int8 uint32",
}

ONNXRUNTIME_1_17 = Target(
    "onnxruntime-1.17",
    summary="That old release: up to opset 20 and IR version 9, and the kernels that it had.",
    opset=20,
    ir_version=9,
    domains={"com.microsoft": 1},  # for the int8 and int4 products
    prefers=["conv_spellings"],
    without=[f"{key}({dtype})" for key, dtypes in _NEWER_TYPES.items() for dtype in dtypes.split()],
)
