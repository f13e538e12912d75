"""tract 0.23."""

from .target import Target

TRACT = Target(
    "tract",
    summary="tract, with or without facts for the inputs. Their unnamed dims get names.",
    without=["CenterCropPad", "Flatten", "Pad(mode=wrap)"],  # it cannot flatten two symbolic dims
    avoids=["Attention"],
    needs_dim_names=True,
)
