"""The biases around a LayerNormalization, for runtimes that add each one in a pass of its own.

Normalized elements sum to 0. So whatever the token, `x = norm(h) * gain + shift` has the same `x @ (1 / gain)`:
call it `level`. Then `x @ w + bias` is `x @ (w + outer(1 / gain, bias) / level)`, with no Add.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from rewriter import Constant, Node, Phase, Unshared, Value, need, op, rule

from ..analysis.affine import largest, smallest, widened
from ..analysis.formulas import other_operand, sole_user
from ..analysis.observers import need_no_last_bit

# In units of the median gain.
LIFT = 0.5  # added to every shift, which keeps the level far from 0
MIN_GAIN = 0.25  # a smaller gain would give its row of the weights much of the bias
MAX_SHIFT = 64  # a larger one would round digits of the normalized elements away


class Projection(NamedTuple):
    weight: Value
    bias: Value | None
    result: Value


@rule("LayerNormalization(h, gain, shift, **_)", phase=Phase.POLISH, on_request=True)
def fold_biases_behind_norm(
    h: Value, gain: Constant, shift: Constant | None, out: Value
) -> dict[Value, Value]:
    """The products of a LayerNormalization take their biases into their weights."""
    norm = out.producer
    need(out.dtype == TensorProto.FLOAT and out.rank > 2, "it is not a float32 sequence")
    need(_is_by_token(norm) and _is_row(gain, out), "it is not each token that is normalized")
    need(shift is None or _is_row(shift, out), "the shift is broadcast")
    projections = [found for user in out.users if (found := _projection(user, out))]
    others = [user for user in out.users if not _projection(user, out)]
    residual_bias = _residual_bias(others[0], out) if len(others) == 1 else None
    is_corrected = bool(others) and residual_bias is None  # by a Sub that stays
    need(sum(each.bias is not None for each in projections) > is_corrected, "it would save no Add")

    old_gain = widened(gain)
    old_shift = np.zeros_like(old_gain) if shift is None else widened(shift)
    need(np.isfinite(old_gain).all() and old_gain.size, "a gain is not finite")
    unit = np.median(np.abs(old_gain))
    new_gain = _rounded(old_gain if others else np.maximum(np.abs(old_gain), MIN_GAIN * unit))
    need(smallest(new_gain) > unit / MAX_SHIFT, "a gain is so small that its shift would round it away")
    new_shift = old_shift + (0 if residual_bias is None else widened(residual_bias))
    new_shift = _rounded(new_shift + np.copysign(LIFT * unit, np.sum(new_shift / new_gain)))
    need(max(largest(old_shift), largest(new_shift)) <= MAX_SHIFT * unit, "a shift is too large")
    level = np.sum(new_shift / new_gain)
    need(abs(level) >= old_gain.size / 16, "the level is too near 0")
    x = op.like(norm, h, op.constant(new_gain, out.dtype), op.constant(new_shift, out.dtype))

    ratio = old_gain / new_gain  # the old result is x * ratio + offset
    offset = old_shift - new_shift * ratio
    results = {out: op.Sub(x, op.constant(-offset, out.dtype))} if others else {}
    for weight, bias, result in projections:
        need_no_last_bit(result)
        results[result] = op.MatMul(x, _with_bias(weight, bias, ratio, offset, 1 / (new_gain * level)))
    return results


def _with_bias(
    weight: Value, bias: Value | None, ratio: np.ndarray, offset: np.ndarray, shares: np.ndarray
) -> Value:
    """The weights for an operand that lacks `ratio` and `offset`, and whose product with `shares` is 1."""
    added = 0 if bias is None else widened(bias)

    def fold(array: np.ndarray) -> np.ndarray:
        total = added + offset.astype(array.dtype) @ array
        size = largest(array)
        need(largest(shares) * largest(total) <= size < np.inf, "the bias would swamp the weights")
        folded = np.outer(shares.astype(array.dtype), total.astype(array.dtype))
        folded += array * ratio.astype(array.dtype)[:, None]
        return folded

    return op.computed(fold, weight)


@rule(
    "LayerNormalization(total := (Add | Sum)(y + bias, x - offset), *rest, **_)",
    phase=Phase.POLISH,
    on_request=True,
)
def cancel_biases_ahead_of_norm(
    total: Unshared,
    y: Value,
    bias: Constant,
    x: Value,
    offset: Constant,
    rest: list[Value | None],
    out: Value,
) -> Value:
    """LayerNormalization does not see two constants whose difference is the same in every channel."""
    need(
        out.dtype == TensorProto.FLOAT and _is_by_token(out.producer),
        "it is not each token that is normalized",
    )
    need(x.shape == y.shape == out.shape, "a term is broadcast")
    need(_is_row(bias, out) and _is_row(offset, out) and offset.array.size, "a constant is not a row")
    # The offset came of rounding a sum with x's shift, so that is how far it may be off.
    shift = x.producer.operand(2) if x.op == "LayerNormalization" else None
    size = max(largest(each.array) for each in (offset, shift) if each is not None)
    need(np.ptp(widened(bias) - widened(offset)) <= 2.0**-22 * size < np.inf, "the constants do not cancel")
    return op.like(out.producer, op.like(total.producer, y, x), *rest)


def _projection(user: Node, x: Value) -> Projection | None:
    if user.op != "MatMul" or user.graph is not x.producer.graph:
        return None
    weight = user.inputs[1]
    if not weight.is_constant or weight.rank != 2 or weight.is_shared or 0 in weight.shape:
        return None
    add = sole_user(user.out, "Add")
    if add and add.graph is user.graph and _is_row(bias := other_operand(add, user.out), user.out):
        return Projection(weight, bias, add.out)
    return Projection(weight, None, user.out)


def _residual_bias(user: Node, x: Value) -> Value | None:
    """The constant in `LayerNormalization(x + (y + constant))`, if `user` is the outer sum of that."""
    if user.op not in ("Add", "Sum") or len(user.inputs) != 2:
        return None
    term, norm = other_operand(user, x), sole_user(user.out, "LayerNormalization")
    if term.op != "Add" or norm is None or not _is_by_token(norm):
        return None
    y, bias = sorted(term.producer.inputs, key=lambda value: value.is_constant)
    return bias if _is_row(bias, x) and y.shape == x.shape else None


def _is_by_token(norm: Node) -> bool:
    return norm.attrs["axis"] in (-1, norm.out.rank - 1) and norm.attrs["stash_type"] == TensorProto.FLOAT


def _is_row(constant: Value, x: Value) -> bool:
    return constant.is_constant and constant.shape == x.shape[-1:]


def _rounded(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32).astype(np.float64)
