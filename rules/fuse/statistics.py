"""Means, variances and lengths that are spelled out as sums."""

from __future__ import annotations

from onnx import TensorProto

from rewriter import Node, Phase, Unshared, Value, need, op, product, reshape, rule

from ..analysis.cuts import LAYOUTS, reduced_axes
from ..analysis.formulas import ROUNDING, is_close, sole_user, squared_in, uncentered
from ..analysis.observers import need_no_last_bit


def _axes(reduction: Node) -> list[int]:
    need(axes := reduced_axes(reduction), "nothing is reduced")
    return axes


@rule("(total := ReduceSum(x, *_)) * number", "(total := ReduceSum(x, *_)) / number", phase=Phase.FUSE)
def fuse_mean(x: Value, total: Unshared, number: float, out: Value) -> Value:
    """A sum over its number of terms is a mean."""
    need(x.dtype == TensorProto.FLOAT, "the sum may overflow, or the mean be truncated")
    axes = _axes(total.producer)
    count = product(x.shape[axis] for axis in axes)
    need(isinstance(count, int) and count, "the number of terms is not known")
    assert isinstance(count, int)
    need(is_close(number, count if out.op == "Div" else 1 / count, x.dtype), "it is not the number of terms")
    if out.op == "Mul":
        need_no_last_bit(out)
    return op.ReduceMean(x, axes, keepdims=total.producer.attrs["keepdims"])


@rule("GlobalAveragePool(x)")
def mean_instead_of_pool(x: Value, out: Value) -> Value:
    """A pool that takes the mean of a normalization is spelled as the reduction that all others use."""
    need(x.dtype in ROUNDING and x.rank > 2, "it is not an image in float32 or float16")
    is_of_squares = x.op == "Pow" or (x.op == "Mul" and len(set(x.producer.inputs)) == 1)
    is_statistic = ((user.op, user.inputs) in (("Sub", [x, out]), ("Mul", [out, out])) for user in out.users)
    is_root = (user.op in ("Add", "Sub") for user in out.users)
    need(all(is_root) if is_of_squares else any(is_statistic), "it is a pool")
    return op.ReduceMean(x, list(range(2, x.rank)))


@rule("Max(difference := a - b * b, 0)", "Relu(difference := a - b * b)", phase=Phase.FUSE)
def center_variance(difference: Unshared, a: Unshared, b: Value, out: Value) -> Value:
    """The mean square less the squared mean, as Flax writes a variance, is the mean square about the mean."""
    need(a.op == b.op == "ReduceMean" and a.dtype == TensorProto.FLOAT, "they are not float32 means")
    x, axes = b.producer.inputs[0], _axes(b.producer)
    need(squared_in(a.producer.inputs[0]) is x, "it is not the mean of the squares")
    need(reduced_axes(a.producer) == axes and a.shape == b.shape, "the means are along different axes")
    # The two differ where the squares cancel or overflow, a price that only a normalization repays.
    user = sole_user(out, "Add", *LAYOUTS)
    while user is not None and user.op != "Add":
        user = sole_user(user.out, "Add", *LAYOUTS)
    need(user and sole_user(user.out, "Sqrt", "Pow"), "it is not the variance of a normalization")
    # Keras centres the value first, so that its mean is nothing but rounding.
    centered = x if uncentered(x, axes) is not x else op.Sub(x, op.ReduceMean(x, axes))
    return reshape(op.ReduceMean(op.Pow(centered, op.constant(2, x.dtype)), axes), out.shape)


@rule("ReduceSum(term := (Mul | Pow | Abs)(x, *_), *_)", phase=Phase.POLISH)
def fuse_sum_of_powers(x: Value, term: Unshared, out: Value) -> Value:
    """A sum of squares is ReduceSumSquare, and one of magnitudes is ReduceL1."""
    need(x.dtype == TensorProto.FLOAT, "runtimes lack the operator for this type")
    need(term.op == "Abs" or squared_in(term) is x, "the terms are not squares")
    key = "ReduceL1" if term.op == "Abs" else "ReduceSumSquare"
    need(op.has(key), "the target avoids the operator")
    return op.node(key, x, _axes(out.producer), keepdims=out.producer.attrs["keepdims"])


@rule("Sqrt(total := ReduceSumSquare(x, *_))", phase=Phase.POLISH)
def fuse_length(x: Value, total: Unshared) -> Value:
    """The root of a sum of squares is ReduceL2."""
    need(x.dtype == TensorProto.FLOAT, "the sum may overflow where its root does not")
    return op.ReduceL2(x, _axes(total.producer), keepdims=total.producer.attrs["keepdims"])
