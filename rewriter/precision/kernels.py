"""The nodes that multiply by a quantized weight, or look rows up in it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..graph.facts import FLOAT, INT32
from ..graph.nodes import Value
from ..patterns.builder import op
from .rounding import BLOCK, MIXED, rotation
from .storing import Layout
from .weights import Weight

INT8_KERNEL = "com.microsoft::DynamicQuantizeMatMul"
INT4_KERNEL = "com.microsoft::MatMulNBits"
_INT8_ARITHMETIC = 4  # MatMulNBits then quantizes each block of its input as well
_LEAST_ROW = 1e-20  # so that a row of zeros is not divided by zero


def layout_for(weight: Weight) -> Layout:
    if not weight.products:
        return Layout.ROWS if weight.bits == 8 else Layout.PACKED_ROWS
    if weight.bits == 4:
        return (
            Layout.PACKED
            if op.has(INT4_KERNEL)
            else Layout.SPLIT_BLOCKS
            if weight.is_captured
            else Layout.BLOCKS
        )
    # Runtimes fold a DequantizeLinear into its product, but not if a lookup reads the same codes.
    has_standard_kernel = op.has("DynamicQuantizeLinear") and op.has("MatMulInteger")
    is_integer = op.has(INT8_KERNEL) or (weight.lookups and has_standard_kernel)
    return Layout.SAFE_COLUMNS if is_integer else Layout.COLUMNS


def multiplied(
    x: Value, weight: Weight, layout: Layout, stored: Sequence[Value], bias: Value | None
) -> Value:
    """`x @ weight + bias`, where the bias is a vector."""
    codes, scales = stored[:2]
    if layout is Layout.SAFE_COLUMNS and op.has(INT8_KERNEL):
        return op.node(INT8_KERNEL, x, codes, scales, None, bias)
    if layout is Layout.SAFE_COLUMNS:
        integers, scale, zero = op.DynamicQuantizeLinear(x, outputs=3)
        y = op.Mul(op.Cast(op.MatMulInteger(integers, codes, zero), to=FLOAT), op.Mul(scale, scales))
    elif layout is Layout.PACKED:
        sizes = {"K": weight.shape[0], "N": weight.shape[1], "block_size": BLOCK}
        y = op.node(INT4_KERNEL, x, *stored, bits=4, accuracy_level=_INT8_ARITHMETIC, **sizes)
    elif weight.is_captured:
        y = op.MatMul(x, _spelled_out(weight, *stored))
    elif layout is Layout.BLOCKS:
        y = op.MatMul(x, op.DequantizeLinear(*stored, axis=0, block_size=BLOCK))
    else:
        y = op.MatMul(x, op.DequantizeLinear(*stored, axis=1))
    return y if bias is None else op.Add(y, bias)


def _spelled_out(weight: Weight, codes: Value, scales: Value, zeros: Value | None = None) -> Value:
    """What DequantizeLinear gives, in operators that a runtime folds when it loads the model.

    onnxruntime fails to load a DequantizeLinear and MatMul in a subgraph whose codes are stored outside it.
    """
    levels = op.Cast(codes, to=FLOAT)
    if zeros is None:
        return op.Mul(levels, scales)
    rows, columns = weight.shape
    matrix = op.Reshape(op.Mul(op.Sub(levels, op.Cast(zeros, to=FLOAT)), scales), [-1, columns])
    return op.Slice(matrix, [0], [rows]) if rows % BLOCK else matrix


def looked_up(indices: Value, weight: Weight, layout: Layout, stored: Sequence[Value]) -> Value:
    """The rows of a table. Only they are dequantized."""
    codes, scales = stored[0], op.Gather(stored[1], indices)
    if layout is Layout.ROWS:
        return op.Mul(op.Cast(op.Gather(codes, indices), to=FLOAT), scales)
    if layout is Layout.PACKED_ROWS:  # Gather takes no 4-bit type, so a second one splits the bytes
        halves = np.array([divmod(byte, 16)[::-1] for byte in range(256)], np.float32)
        levels = op.Gather(op.constant(halves), op.Cast(op.Gather(codes, indices), to=INT32))
        blocks = op.Mul(op.Sub(levels, op.Cast(op.Gather(stored[2], indices), to=FLOAT)), scales)
        return op.Reshape(blocks, [0] * indices.rank + [weight.shape[0]])
    rows = op.Mul(op.Cast(op.Gather(codes, indices, axis=1), to=FLOAT), scales)
    rows = op.Transpose(rows, perm=[*range(1, indices.rank + 1), 0]) if indices.rank else rows
    rows = rotated(rows, weight.shape[0], rotation().T) if weight.is_rotated else rows
    return rows if weight.factors is None else op.Mul(rows, weight.factors)


def rotated(x: Value, channels: int, matrix: np.ndarray) -> Value:
    """Each group of channels times the matrix."""
    leading = [0] * (x.rank - 1)
    groups = op.Reshape(x, [*leading, channels // MIXED, MIXED])
    return op.Reshape(op.MatMul(groups, np.ascontiguousarray(matrix)), [*leading, channels])


def levelled(x: Value) -> tuple[Value, Value]:
    """Each row divided by its largest magnitude, and those magnitudes."""
    # Two reductions are faster than Abs and one, which writes a tensor as large as x.
    sizes = op.Max(op.ReduceMax(x, [x.rank - 1]), op.Neg(op.ReduceMin(x, [x.rank - 1])), _LEAST_ROW)
    return op.Mul(x, op.Reciprocal(sizes)), sizes
