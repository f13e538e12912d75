"""Arithmetic in terms of other arithmetic."""

from __future__ import annotations

import functools

import ml_dtypes
from onnx import TensorProto, helper

from rewriter import Value, need, op

from . import lowering


@lowering(
    "(Elementwise | Reduce | Softmax | LogSoftmax | LayerNormalization | MatMul | Gemm | Conv)(*operands, **_)"
)
def compute_half_in_float32(operands: list[Value | None], out: Value) -> Value:
    """An operator that lacks only float16 computes in float32, between Casts."""
    node, half = out.producer, TensorProto.FLOAT16
    need(node.op != "Cast" and op.target.gap(node.op, (), [half]), "the target has it in float16")
    need(not op.target.gap(node.op, (), [TensorProto.FLOAT]), "the target lacks it in float32 too")
    result = op.like(
        node, *(op.Cast(x, to=TensorProto.FLOAT) if x and x.dtype == half else x for x in operands)
    )
    return result if result.dtype == out.dtype else op.Cast(result, to=out.dtype)


@lowering("(Sum | Mean)(*terms)")
def lower_sum(terms: list[Value], out: Value) -> Value:
    """Sum is a chain of Adds, and Mean its share."""
    total = functools.reduce(op.Add, terms)
    return op.Div(total, len(terms)) if out.op == "Mean" and len(terms) > 1 else total


@lowering("(Min | Max)(*terms)")
def lower_extreme(terms: list[Value], out: Value) -> Value:
    """Min and Max choose by a comparison, and pass a NaN on."""

    def choose(a: Value, b: Value) -> Value:
        wins = op.Less(a, b) if out.op == "Min" else op.Greater(a, b)
        return op.Where(op.Or(wins, op.IsNaN(a)) if a.bounds.may_be_nan else wins, a, b)

    return functools.reduce(choose, terms)


@lowering("Clip(x, low, high)")
def lower_clip(x: Value, low: Value | None, high: Value | None) -> Value:
    """Clip is a Max and a Min."""
    need(all(limit is None or limit.rank <= x.rank for limit in (low, high)), "a limit would raise the rank")
    if x.is_float:  # an omitted limit is the largest number, which an infinity exceeds
        largest = float(ml_dtypes.finfo(helper.tensor_dtype_to_np_dtype(x.dtype)).max)
        low = low or (op.constant(-largest, x.dtype) if x.bounds.low < -largest else None)
        high = high or (op.constant(largest, x.dtype) if x.bounds.high > largest else None)
    for limit, extreme, is_past in ((low, op.Max, op.Less), (high, op.Min, op.Greater)):
        if limit is not None:  # a limit that is NaN clips nothing
            x = op.Where(is_past(x, limit), limit, x) if limit.bounds.may_be_nan else extreme(x, limit)
    return x


@lowering("Relu(x)")
def lower_relu(x: Value) -> Value:
    """Relu is the larger of x and 0."""
    return op.Max(x, 0)


@lowering("-x")
def lower_negation(x: Value) -> Value:
    """Neg is a product with -1."""
    return op.Mul(x, -1)


@lowering("a - b")
def lower_subtraction(a: Value, b: Value) -> Value:
    """Sub adds the negation."""
    return op.Add(a, op.Neg(b))


@lowering("Reciprocal(x)")
def lower_reciprocal(x: Value) -> Value:
    """Reciprocal divides 1."""
    return op.Div(1, x)


@lowering("Pow(x, exponent)")
def lower_power(x: Value, exponent: float) -> Value:
    """A square or a cube is a product."""
    need(exponent in (2, 3), "it is neither")
    return functools.reduce(op.Mul, [x] * int(exponent))


@lowering("Mod(a, b, fmod=fmod)")
def lower_remainder(a: Value, b: Value, fmod: int) -> Value:
    """The remainder of integers is what Div leaves, moved by the divisor where Div rounds the other way."""
    need(a.is_integer, "the quotient of floats is rounded")
    rest = op.Sub(a, op.Mul(op.Div(a, b), b))
    if fmod or (a.is_nonnegative and b.is_nonnegative):
        return rest
    is_opposed = op.And(op.Not(op.Equal(rest, 0)), op.Xor(op.Less(rest, 0), op.Less(b, 0)))
    return op.Where(is_opposed, op.Add(rest, b), rest)


@lowering("Gemm(a, b, None, **attributes)")
def give_gemm_a_bias(a: Value, b: Value, attributes: dict[str, float]) -> Value:
    """Before opset 11 a Gemm needs a bias."""
    return op.Gemm(a, b, op.constant([0], a.dtype), **attributes)


@lowering("Gemm(a, b, c, alpha=alpha, beta=beta, transA=turn_a, transB=turn_b)")
def lower_gemm(
    a: Value, b: Value, c: Value | None, alpha: float, beta: float, turn_a: int, turn_b: int
) -> Value:
    """Gemm is a MatMul and an Add."""
    need(a.rank == 2, "it multiplies a vector")
    left, right = (op.Transpose(x, perm=(1, 0)) if turns else x for x, turns in ((a, turn_a), (b, turn_b)))
    product = op.MatMul(left, right) if alpha == 1 else op.Mul(op.MatMul(left, right), alpha)
    if c is None or beta == 0:  # runtimes then never read the bias
        return product
    return op.Add(product, c if beta == 1 else op.Mul(c, beta))
