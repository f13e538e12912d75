"""MatMul, Gemm and Einsum: each product is said by the operator that needs the fewest helpers."""

from __future__ import annotations

import math
from typing import Any

from rewriter import Constant, Phase, Unshared, Value, need, op, reshape, rule
from rewriter import product as size_of

from ..analysis.affine import FLOATS
from ..analysis.repeats import is_all

OPTIONAL_BIAS_OPSET = 11


@rule("(product := (MatMul | Gemm)(a, b, **attributes)) + addend", phase=Phase.POLISH)
def fuse_gemm(product: Unshared, a: Value, b: Value, attributes: Any, addend: Value, out: Value) -> Value:
    """A product of two matrices takes in what is added to it."""
    _need_gemm(a, b)
    need(out.shape == product.shape and addend is not product, "the addend widens the product")
    return op.Gemm(a, b, addend, **{**attributes, "beta": None})


@rule(
    "(MatMul | Gemm)(moved := Transpose(x, perm=perm), _, *_)",
    "(MatMul | Gemm)(_, moved := Transpose(x, perm=perm), *_)",
    phase=Phase.POLISH,
)
def fold_transpose_into_gemm(moved: Unshared, x: Value, perm: Any, out: Value) -> Value:
    """Gemm transposes its operands itself."""
    need(perm in (None, (1, 0)), "it is not the transpose of a matrix")
    a, b, *bias = out.producer.inputs
    a, b = x if a is moved else a, x if b is moved else b
    _need_gemm(a, b)
    flags = {
        flag: int(bool(out.producer.attrs.get(flag)) != (operand is moved))
        for flag, operand in zip(("transA", "transB"), out.producer.inputs)
    }
    return op.Gemm(a, b, *bias, **{**out.producer.attrs, **flags})


def _need_gemm(a: Value, b: Value) -> None:
    need(a.rank == b.rank == 2, "the operands are not matrices")
    need(a.dtype in FLOATS, "runtimes have Gemm only for floats")
    need("DequantizeLinear" not in (a.op, b.op), "runtimes look for a quantized product as it is")


@rule(
    "View(product := MatMul(rows := View(x, *_), weight), *_)",
    "View(product := Gemm(rows := View(x, *_), weight, bias, transB=is_transposed, beta=beta), *_)",
    phase=Phase.FUSE,
)
def drop_views_around_product(
    x: Value,
    rows: Value,
    weight: Value,
    bias: Value | None,
    is_transposed: Any | None,
    beta: Any | None,
    product: Unshared,
    out: Value,
) -> Value:
    """MatMul takes any number of leading axes, so they need not be flattened for it and restored."""
    need(weight.rank == 2 and rows.rank > 0 and x.rank > 0, "the weights are not a matrix")
    need(weight.op != "DequantizeLinear", "runtimes look for a quantized product as it is")
    # Either view may also merge or split the last axes, as one around the projection of heads does.
    leading = x.shape[:-1] if x.shape[-1] == rows.shape[-1] else out.shape[:-1]
    need(x.shape[: len(leading)] == out.shape[: len(leading)] == leading, "the views differ in the rows")
    need(size_of(x.shape[len(leading) :]) == rows.shape[-1], "the first view regroups the rows")
    need(size_of(out.shape[len(leading) :]) == product.shape[-1], "the second view regroups the rows")
    need(x.shape[:-1] == leading == out.shape[:-1] or len(leading) > rows.rank - 1, "no view would go")
    need(bias is None or beta == 1, "the bias is scaled")
    need(bias is None or bias.shape in ((), (1,), product.shape[-1:]), "the bias differs by row")
    if is_transposed:
        need(weight.is_constant and not weight.is_shared, "the weights would need a Transpose or a copy")
        weight = op.computed(lambda array: array.T.copy(), weight)
    result = op.MatMul(reshape(x, (*leading, rows.shape[-1])), weight)
    return reshape(result if bias is None else op.Add(result, bias), out.shape)


@rule("(Conv | ConvTranspose | Gemm)(x, weight, bias, **attributes)", phase=Phase.POLISH)
def drop_zero_bias(x: Value, weight: Value, bias: Constant, attributes: Any, out: Value) -> Value:
    """A bias of zeros need not be stored."""
    need(is_all(bias, 0) and math.isfinite(attributes.get("beta", 1)), "it adds something")
    need(out.op != "Gemm" or op.opset >= OPTIONAL_BIAS_OPSET, "this opset's Gemm needs a bias")
    need(all(size > 0 for size in weight.shape), "runtimes may not fill the result of an empty sum")
    return op.like(out.producer, x, weight)


@rule("Einsum(*operands, equation=equation)", phase=Phase.FUSE)
def simplify_einsum(operands: list[Value], equation: str) -> Value:
    """An Einsum that only permutes axes is a Transpose, and one that multiplies matrices is a MatMul."""
    left, arrow, result = equation.replace(" ", "").replace("...", ".").partition("->")
    terms = left.split(",")
    need(arrow and len(terms) <= 2, "the result is implicit, or there are many operands")
    need(all(len(set(term)) == len(term) for term in terms), "it takes a diagonal")
    if len(terms) == 1:
        need("." not in left and sorted(left) == sorted(result), "it sums")
        return op.Transpose(operands[0], perm=[left.index(letter) for letter in result])
    (a, b), (first, second) = operands, terms
    need(a.dtype in FLOATS and len(first) > 1 and len(second) > 1, "the operands are not float matrices")
    inner, column = first[-1], result[-1:]
    need("." not in (inner, column) and inner not in result and column not in first, "it is no product")
    need(result[:-1] == first[:-1] and set(second[-2:]) == {inner, column}, "it permutes other axes")
    has_batch = len(second) > 2
    need(not has_batch or (first[-2] != "." and first[:-2].endswith(second[:-2])), "the batch axes differ")
    is_transposed = second[-1] == inner
    need(a.shape[-1] == b.shape[-1 if is_transposed else -2], "the summed axis may be broadcast")
    if is_transposed:
        need(b.is_constant and not b.is_shared, "it would need a Transpose")
        b = op.computed(lambda array: array.swapaxes(-1, -2).copy(), b)
    return op.MatMul(a, b)
