"""Kernels that compute numbers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from ..graph.nodes import Node
from ..graph.tensors import NUMPY_TYPES
from .kernels import FLOATS, Array, computes, is_plain, require, widened, without_nan

_EXACT_IN_DOUBLE = 2**53


def _finite(total: Array) -> Array:
    """Whether a sum overflows to infinity or to NaN depends on the order of its terms."""
    require(np.isfinite(total).all())
    return total


def _require_no_wrap(magnitude: Array | float, dtype: np.dtype) -> None:
    """Runtimes take some integer results through doubles, and wrap or saturate as they please."""
    require(np.all(np.abs(magnitude) <= min(np.iinfo(dtype).max, _EXACT_IN_DOUBLE)))


def _divisor(b: Array, a: Array) -> Array:
    require(b.all() and not (b.dtype.kind == "i" and (a == np.iinfo(a.dtype).min).any()))
    return b


def _divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, _divisor(b, a))) // b


def _power(a: Array, b: Array) -> Array:
    exact = np.power(a.astype(np.float64), b.astype(np.float64))
    if a.dtype.kind == "f":
        require(not np.isinf(a).any())
        return exact
    require(b.dtype.kind != "f" and (b >= 0).all())
    _require_no_wrap(exact, a.dtype)
    return a ** b.astype(a.dtype)


def _variadic(function: np.ufunc) -> Callable[..., Array]:
    return lambda *arrays: functools.reduce(function, arrays)


_ARITHMETIC: dict[str, Callable[..., Array]] = {
    **{
        op: getattr(np, op.lower())
        for op in "Abs Ceil Cos Cosh Exp Expm1 Floor Log Log1p Sin Sinh Sqrt Tan Tanh".split()
    },
    **{f"A{name}": getattr(np, f"arc{name}") for name in "cos cosh sin sinh tan tanh".split()},
    "Add": np.add,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseNot": np.invert,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Div": _divide,
    "Erf": np.vectorize(math.erf, otypes=[float]),
    "Max": lambda *arrays: functools.reduce(np.maximum, map(without_nan, arrays)),
    "Mean": lambda *arrays: functools.reduce(np.add, arrays) / len(arrays),
    "Min": lambda *arrays: functools.reduce(np.minimum, map(without_nan, arrays)),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pow": _power,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(without_nan(x), 0),
    "Round": np.rint,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-without_nan(x))),
    "Sign": lambda x: np.sign(without_nan(x)),
    "Softplus": lambda x: np.logaddexp(without_nan(x), 0),
    "Sub": np.subtract,
    "Sum": _variadic(np.add),
}
_PREDICATES: dict[str, np.ufunc] = {
    "And": np.logical_and,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
}


@computes(*_ARITHMETIC)
def _arithmetic(node: Node, *operands: Array) -> Array:
    return np.asarray(_ARITHMETIC[node.op](*map(widened, operands))).astype(operands[0].dtype, copy=False)


@computes(*_PREDICATES)
def _predicate(node: Node, *operands: Array) -> Array:
    return _PREDICATES[node.op](*(x if x.dtype == object else widened(x) for x in operands))


@computes("IsInf")
def _is_inf(node: Node, x: Array) -> Array:
    x, positive, negative = widened(x), node.attrs["detect_positive"], node.attrs["detect_negative"]
    return ((x == np.inf) & bool(positive)) | ((x == -np.inf) & bool(negative))


@computes("Mod")
def _mod(node: Node, a: Array, b: Array) -> Array:
    if a.dtype in FLOATS:
        require(node.attrs["fmod"])
        return np.fmod(widened(a), widened(b)).astype(a.dtype)
    if not node.attrs["fmod"]:
        return np.mod(a, _divisor(b, a))
    for operand in (a, b):
        _require_no_wrap(operand.astype(float), a.dtype)
    return np.fmod(a, _divisor(b, a))


@computes("BitShift")
def _bit_shift(node: Node, x: Array, count: Array) -> Array:
    require(x.dtype.kind == "u" and (count < 8 * x.itemsize).all())
    return x << count if node.attrs["direction"] == "LEFT" else x >> count


@computes("Clip")
def _clip(node: Node, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    result = without_nan(x)
    for function, limit in ((np.maximum, low), (np.minimum, high)):
        if limit is not None:
            result = function(result, without_nan(limit).reshape(()))
    if low is None or high is None:  # an omitted limit may mean the largest finite number
        require(np.isfinite(x).all() and np.isfinite(result).all())
    return result.astype(x.dtype, copy=False)


@computes("Cast", "CastLike")
def _cast(node: Node, x: Array, like: Array | None = None) -> Array:
    dtype = NUMPY_TYPES[node.attrs["to"]] if like is None else like.dtype
    if dtype == x.dtype:
        return x
    require(is_plain(x) and (dtype.kind in "biu" or dtype in FLOATS))
    if x.dtype in FLOATS and dtype.kind in "iu" and x.size:
        x, limits = without_nan(x), np.iinfo(dtype)
        require(limits.min <= int(x.min()) and int(x.max()) <= limits.max)
    return x.astype(dtype)


@computes("MatMul")
def _matmul(node: Node, a: Array, b: Array) -> Array:
    return _finite(np.matmul(widened(a), widened(b))).astype(a.dtype, copy=False)


@computes("Gemm")
def _gemm(node: Node, a: Array, b: Array, c: Array | None = None) -> Array:
    attrs = node.attrs
    require(a.dtype in FLOATS and a.ndim == b.ndim == 2)
    result = attrs["alpha"] * (
        widened(a.T if attrs["transA"] else a) @ widened(b.T if attrs["transB"] else b)
    )
    if c is not None:
        require(attrs["beta"] or np.isfinite(widened(c)).all())
        result += attrs["beta"] * widened(c)
    return _finite(result).astype(a.dtype, copy=False)


_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "ReduceL1": lambda x, **how: np.abs(x).sum(**how),
    "ReduceL2": lambda x, **how: np.sqrt(np.square(x).sum(**how)),
    "ReduceLogSum": lambda x, **how: np.log(x.sum(**how)),
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, **how: np.square(x).sum(**how),
}


@computes(*_REDUCTIONS)
def _reduce(node: Node, x: Array, axes: Array | None = None) -> Array:
    chosen = () if axes is None else tuple(axes.ravel().tolist())
    require(x.size or node.op in ("ReduceSum", "ReduceProd"))
    how = {"axis": chosen or (() if node.attrs.get("noop_with_empty_axes") else None)}
    reduce = functools.partial(_REDUCTIONS[node.op], keepdims=bool(node.attrs["keepdims"]), **how)
    if x.dtype.kind in "iu" and node.op not in ("ReduceMax", "ReduceMin"):
        require(node.op not in ("ReduceL2", "ReduceLogSum"))
        _require_no_wrap(np.abs(x.astype(float)).sum(), x.dtype)
        _require_no_wrap(reduce(x.astype(float)), x.dtype)
    result = np.asarray(reduce(without_nan(x)))
    return (result if node.op in ("ReduceMax", "ReduceMin") else _finite(result)).astype(x.dtype, copy=False)


@computes("ArgMax", "ArgMin")
def _arg_extreme(node: Node, x: Array) -> Array:
    axis, from_end = node.attrs["axis"], node.attrs.get("select_last_index")
    find = np.argmax if node.op == "ArgMax" else np.argmin
    index = find(
        without_nan(np.flip(x, axis) if from_end else x), axis, keepdims=bool(node.attrs["keepdims"])
    )
    return np.asarray(x.shape[axis] - 1 - index if from_end else index, np.int64)


@computes("Softmax", "LogSoftmax")
def _softmax(node: Node, x: Array) -> Array:
    wide, axis = widened(x), range(x.ndim)[node.attrs["axis"]]
    require(np.isfinite(wide).all())
    axes = (axis,) if node.operator.opset >= 13 else tuple(range(axis, x.ndim))
    shifted = wide - wide.max(axes, keepdims=True)
    total = np.exp(shifted).sum(axes, keepdims=True)
    return (np.exp(shifted) / total if node.op == "Softmax" else shifted - np.log(total)).astype(x.dtype)


@computes("CumSum")
def _cumulative_sum(node: Node, x: Array, axis_operand: Array) -> Array:
    axis, reverse = axis_operand.item(), node.attrs["reverse"]
    terms = widened(np.flip(x, axis) if reverse else x)
    if node.attrs["exclusive"]:
        terms = np.roll(terms, 1, axis)
        np.moveaxis(terms, axis, 0)[:1] = 0
    sums = terms.cumsum(axis).astype(x.dtype, copy=False)
    return np.flip(sums, axis) if reverse else sums


@computes("Range")
def _range(node: Node, start: Array, limit: Array, delta: Array) -> Array:
    first, last, step = start.item(), limit.item(), delta.item()
    if start.dtype.kind == "i":
        return np.arange(first, last, step, dtype=start.dtype)
    require(start.itemsize >= 4)
    count = max(math.ceil((last - first) / step), 0)
    require(count == max(math.ceil(((limit - start) / delta).item()), 0))
    multiplied = (first + np.arange(count) * step).astype(start.dtype)
    require((multiplied[:-1] + delta.reshape(()) == multiplied[1:]).all())  # onnxruntime adds step by step
    return multiplied
