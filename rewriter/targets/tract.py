"""tract 0.23."""

from .target import Target

TRACT = Target(
    "tract",
    summary="tract, with or without facts for the inputs. Their unnamed dims get names.",
    # It cannot flatten two symbolic dims.
    without=["CenterCropPad", "DequantizeLinear(uint4)", "Flatten", "Pad(mode=wrap)"],
    avoids=["Attention"],
    needs_dim_names=True,
)
