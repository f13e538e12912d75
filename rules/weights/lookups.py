"""Products that only pick rows."""

from __future__ import annotations

import numpy as np

from rewriter import Constant, Phase, Unshared, Value, need, op, reshape, rule, static

from ..analysis.affine import is_computable
from ..analysis.observers import need_no_sign_of_zero
from ..analysis.ramps import ramp_of
from ..analysis.repeats import SIGNED_TYPES

INTEGER_CLIP_OPSET = 12


@rule("MatMul(hot := Cast(Equal(ids, classes), **_), table)", group="products", phase=Phase.FUSE)
def look_up_instead_of_one_hot(
    hot: Unshared, ids: Value, classes: Constant, table: Constant, out: Value
) -> Value:
    """A one-hot vector times a table is a row of the table, or zeros if the number is no class."""
    need(table.rank == 2 and table.is_float and not table.is_shared, "it is no table of its own")
    need(
        ids.dtype in SIGNED_TYPES and ids.shape == (*hot.shape[:-1], 1),
        "there is not one number for each row",
    )
    count = static(table.shape[0])
    need(ramp_of(classes) == (0, (*[0] * (classes.rank - 1), 1)), "the classes do not count up from 0")
    need(is_computable(table.array), "a row that is not picked would spread its NaN")
    need_no_sign_of_zero(out)
    places = reshape(ids, ids.shape[:-1])
    if ids.bounds.low >= 0 and ids.bounds.high < count:
        return op.Gather(table, places)
    need(op.opset >= INTEGER_CLIP_OPSET, "this opset cannot clip integers")
    bordered = op.computed(lambda array: np.pad(array, [(1, 1), (0, 0)]), table)
    return op.Gather(bordered, op.Add(op.Clip(places, -1, count), 1))
