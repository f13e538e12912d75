"""Casts."""

import numpy as np
from onnx import TensorProto, helper

from rewriter import Value, need, op, rule

from ..analysis.cuts import is_dims

# The bits of the significand, and of the exponent.
_FLOAT_BITS: dict[int, tuple[int, int]] = {
    TensorProto.BFLOAT16: (8, 8),
    TensorProto.FLOAT16: (11, 5),
    TensorProto.FLOAT: (24, 8),
    TensorProto.DOUBLE: (53, 11),
}


def _holds(dtype: int, x: Value) -> bool:
    """Whether the type has every number that `x` may hold."""
    if x.is_float:
        return dtype in _FLOAT_BITS and all(a >= b for a, b in zip(_FLOAT_BITS[dtype], _FLOAT_BITS[x.dtype]))
    if dtype in _FLOAT_BITS:
        high = 2 ** _FLOAT_BITS[dtype][0]
        low = -high
    elif dtype == TensorProto.BOOL:
        low, high = 0, 1
    else:
        limits = np.iinfo(helper.tensor_dtype_to_np_dtype(dtype))
        low, high = limits.min, limits.max
    return low <= x.bounds.low and x.bounds.high <= high


@rule("Cast(middle := Cast(x, **_), **_)")
def merge_casts(x: Value, middle: Value, out: Value) -> Value:
    """A cast that loses nothing is not needed on the way to another type."""
    need(all(each.is_float or each.is_integer for each in (x, middle, out)), "a type is not a plain number")
    need(not is_dims(out), "dims are planned")
    if x.is_integer and middle.is_float and out.is_integer:
        # Out of range, a float gives any integer, while an integer wraps. No integer rounds to zero.
        is_exact = out.dtype == TensorProto.BOOL or (_holds(middle.dtype, x) and _holds(out.dtype, x))
    else:
        is_exact = _holds(middle.dtype, x)
    need(is_exact, "the first cast may lose something")
    return x if x.dtype == out.dtype else op.Cast(x, to=out.dtype)
