"""Stored tables of positions, which vision transformers resize to each image."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from rewriter import Constant, Phase, Value, need, op, rule, static

MAX_SIDE = 64  # the products cost as many steps for each element
MIN_CHANNELS = 64  # with fewer, resizing the identity matrices is no bargain
# In these, an axis that keeps its length is left as it is.
PLAIN_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")


@rule("Resize(table, None, None, sizes, **_)", phase=Phase.POLISH)
def resize_table_by_products(table: Constant, sizes: Value, out: Value) -> Value:
    """A cubic Resize of many stored channels is two products with resized identity matrices."""
    attributes = out.producer.attrs
    need(attributes["mode"] == "cubic" and not sizes.is_constant, "it is not cubic, or can be folded")
    need(attributes["coordinate_transformation_mode"] in PLAIN_COORDINATES, "it shifts or crops")
    is_stretched = attributes.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    need(is_stretched and not attributes.get("axes"), "the sizes are not those of the result")
    need(table.dtype == TensorProto.FLOAT and table.rank == 4, "it is not a float32 image")
    need(out.shape[:2] == table.shape[:2], "the channels may be resized")
    batch, channels, height, width = map(static, table.shape)
    need(batch * channels >= MIN_CHANNELS, "the table has few channels")
    need(min(height, width) > 1 and max(height, width) <= MAX_SIDE, "a side is too short or too long")
    need(np.isfinite(table.array).all(), "an element that is not finite would spread")

    def resized_identity(side: int, *shape: object) -> Value:
        identity = op.Cast(op.constant(np.eye(side, dtype=bool)[None, None]), to=table.dtype)  # stored small
        return op.like(out.producer, identity, None, None, [1, 1, *shape])

    columns = resized_identity(width, width, out.shape[3])
    rows = resized_identity(height, out.shape[2], height)
    return op.MatMul(rows, op.MatMul(table, columns))
