"""Products with constant matrices that follow each other."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from rewriter import Constant, Node, Phase, Unshared, Value, need, op, rule, static

from ..analysis.affine import MAX_SHIFT, is_computable, is_moderate, largest, widened
from ..analysis.observers import need_no_last_bit

MAX_WORK = 1 << 32  # multiplications, which take a fraction of a second


@rule("(MatMul | Gemm)(inner := (MatMul | Gemm | Add)(*_), second, *_)", group="products", phase=Phase.POLISH)
def merge_products(inner: Unshared, second: Constant, out: Value) -> Value:
    """Two products with constant matrices are one, if that makes the weights no larger."""
    addend = None
    if inner.op == "Add":
        inner, addend = sorted(inner.producer.inputs, key=lambda operand: operand.is_constant)
        need(inner.op == "MatMul" and not inner.is_shared, "no product is ahead of it")
    earlier, later = inner.producer, out.producer
    x, first = earlier.inputs[:2]
    need(first.is_constant and first.rank == second.rank == 2, "the weights are not constant matrices")
    need(not first.is_shared and not second.is_shared, "the weights are tied")
    need(x.dtype in (TensorProto.FLOAT, TensorProto.DOUBLE), "the type has no range to spare")
    need(x.op != "DequantizeLinear", "runtimes look for a quantized product as it is")
    need(not earlier.attrs.get("transA") and not later.attrs.get("transA"), "an operand is transposed")
    need(later.inputs[0].shape == inner.shape, "the bias widens the product")
    rows, middle, columns = (static(value.shape[-1]) for value in (x, inner, out))
    need(0 < rows * columns <= middle * (rows + columns), "the weights would grow")
    need(rows * middle * columns <= MAX_WORK, "the weights are too large")
    # Two sums make NaN of an infinity that one sum would pass on.
    need(math.isfinite(x.bounds.high - x.bounds.low), "the operand may be infinite")
    need_no_last_bit(out)

    left, right = _matrix(earlier, first.array), _matrix(later, second.array)
    shift = _row(earlier, addend or earlier.operand(2), middle)
    need(is_moderate(largest(left)) and is_moderate(largest(right)), "the weights are extreme")
    need(largest(shift) <= MAX_SHIFT, "the shift would cancel digits of the result")
    need(not np.isin(left, (-1, 0, 1)).all(), "exact differences would become differences of rounded terms")
    merged = op.computed(lambda a, b: _matrix(earlier, a) @ _matrix(later, b), first, second)
    bias = shift @ right + _row(later, later.operand(2), columns)
    need(is_computable(bias), "the bias is not finite")
    result = op.MatMul(x, merged)
    return op.Add(result, op.constant(bias, x.dtype)) if bias.any() else result


def _matrix(product: Node, weights: np.ndarray) -> np.ndarray:
    """What the product multiplies its operand by."""
    wide = weights.astype(np.float64) * float(product.attrs.get("alpha", 1))
    return wide.T if product.attrs.get("transB") else wide


def _row(product: Node, bias: Value | None, length: int) -> np.ndarray:
    """What the product adds to each row."""
    if bias is None:
        return np.zeros(length)
    need(all(size == 1 for size in bias.shape[:-1]), "the bias differs by row")
    return np.broadcast_to(widened(bias).ravel() * float(product.attrs.get("beta", 1)), length)
