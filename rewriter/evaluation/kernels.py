"""The constant folder's operators, in numpy. A kernel raises where it fails or where runtimes disagree."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..graph.facts import FLOAT_TYPES
from ..graph.nodes import Node
from ..graph.tensors import NUMPY_TYPES
from ..operators import END_MARKERS

Array: TypeAlias = np.ndarray
Kernel: TypeAlias = Callable[..., Any]  # takes the node and its operands, and gives an array or a list

KERNELS: dict[str, Kernel] = {}
_FLOATS = frozenset(NUMPY_TYPES[dtype] for dtype in FLOAT_TYPES)
_EXACT_IN_DOUBLE = 2**53


def _computes(*ops: str) -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        KERNELS.update(dict.fromkeys(ops, kernel))
        return kernel

    return register


def require(condition: object) -> None:
    if not condition:
        raise ValueError("left to the runtime")


def is_plain(x: Array) -> bool:
    """Whether the type is bool, an integer of at least eight bits or a float of at least sixteen."""
    return x.dtype.kind in "biu" or x.dtype in _FLOATS


def widened(x: Array) -> Array:
    """Runtimes compute on 16-bit floats in 32 bits."""
    require(is_plain(x))
    return x.astype(np.float32) if x.dtype in _FLOATS and x.itemsize < 4 else x


def _without_nan(x: Array) -> Array:
    x = widened(x)
    require(x.dtype.kind != "f" or not np.isnan(x).any())
    return x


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
    "Max": lambda *arrays: functools.reduce(np.maximum, map(_without_nan, arrays)),
    "Mean": lambda *arrays: functools.reduce(np.add, arrays) / len(arrays),
    "Min": lambda *arrays: functools.reduce(np.minimum, map(_without_nan, arrays)),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pow": _power,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(_without_nan(x), 0),
    "Round": np.rint,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-_without_nan(x))),
    "Sign": lambda x: np.sign(_without_nan(x)),
    "Softplus": lambda x: np.logaddexp(_without_nan(x), 0),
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


@_computes(*_ARITHMETIC)
def _arithmetic(node: Node, *operands: Array) -> Array:
    return np.asarray(_ARITHMETIC[node.op](*map(widened, operands))).astype(operands[0].dtype, copy=False)


@_computes(*_PREDICATES)
def _predicate(node: Node, *operands: Array) -> Array:
    return _PREDICATES[node.op](*(x if x.dtype == object else widened(x) for x in operands))


@_computes("IsInf")
def _is_inf(node: Node, x: Array) -> Array:
    x, positive, negative = widened(x), node.attrs["detect_positive"], node.attrs["detect_negative"]
    return ((x == np.inf) & bool(positive)) | ((x == -np.inf) & bool(negative))


@_computes("Mod")
def _mod(node: Node, a: Array, b: Array) -> Array:
    if a.dtype in _FLOATS:
        require(node.attrs["fmod"])
        return np.fmod(widened(a), widened(b)).astype(a.dtype)
    if not node.attrs["fmod"]:
        return np.mod(a, _divisor(b, a))
    for operand in (a, b):
        _require_no_wrap(operand.astype(float), a.dtype)
    return np.fmod(a, _divisor(b, a))


@_computes("BitShift")
def _bit_shift(node: Node, x: Array, count: Array) -> Array:
    require(x.dtype.kind == "u" and (count < 8 * x.itemsize).all())
    return x << count if node.attrs["direction"] == "LEFT" else x >> count


@_computes("Clip")
def _clip(node: Node, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    result = _without_nan(x)
    for function, limit in ((np.maximum, low), (np.minimum, high)):
        if limit is not None:
            result = function(result, _without_nan(limit).reshape(()))
    if low is None or high is None:  # an omitted limit may mean the largest finite number
        require(np.isfinite(x).all() and np.isfinite(result).all())
    return result.astype(x.dtype, copy=False)


@_computes("Cast", "CastLike")
def _cast(node: Node, x: Array, like: Array | None = None) -> Array:
    dtype = NUMPY_TYPES[node.attrs["to"]] if like is None else like.dtype
    if dtype == x.dtype:
        return x
    require(is_plain(x) and (dtype.kind in "biu" or dtype in _FLOATS))
    if x.dtype in _FLOATS and dtype.kind in "iu" and x.size:
        x, limits = _without_nan(x), np.iinfo(dtype)
        require(limits.min <= int(x.min()) and int(x.max()) <= limits.max)
    return x.astype(dtype)


@_computes("MatMul")
def _matmul(node: Node, a: Array, b: Array) -> Array:
    return _finite(np.matmul(widened(a), widened(b))).astype(a.dtype, copy=False)


@_computes("Gemm")
def _gemm(node: Node, a: Array, b: Array, c: Array | None = None) -> Array:
    attrs = node.attrs
    require(a.dtype in _FLOATS and a.ndim == b.ndim == 2)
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


@_computes(*_REDUCTIONS)
def _reduce(node: Node, x: Array, axes: Array | None = None) -> Array:
    chosen = () if axes is None else tuple(axes.ravel().tolist())
    require(x.size or node.op in ("ReduceSum", "ReduceProd"))
    how = {"axis": chosen or (() if node.attrs.get("noop_with_empty_axes") else None)}
    reduce = functools.partial(_REDUCTIONS[node.op], keepdims=bool(node.attrs["keepdims"]), **how)
    if x.dtype.kind in "iu" and node.op not in ("ReduceMax", "ReduceMin"):
        require(node.op not in ("ReduceL2", "ReduceLogSum"))
        _require_no_wrap(np.abs(x.astype(float)).sum(), x.dtype)
        _require_no_wrap(reduce(x.astype(float)), x.dtype)
    result = np.asarray(reduce(_without_nan(x)))
    return (result if node.op in ("ReduceMax", "ReduceMin") else _finite(result)).astype(x.dtype, copy=False)


@_computes("ArgMax", "ArgMin")
def _arg_extreme(node: Node, x: Array) -> Array:
    axis, from_end = node.attrs["axis"], node.attrs.get("select_last_index")
    find = np.argmax if node.op == "ArgMax" else np.argmin
    index = find(
        _without_nan(np.flip(x, axis) if from_end else x), axis, keepdims=bool(node.attrs["keepdims"])
    )
    return np.asarray(x.shape[axis] - 1 - index if from_end else index, np.int64)


@_computes("Softmax", "LogSoftmax")
def _softmax(node: Node, x: Array) -> Array:
    wide, axis = widened(x), range(x.ndim)[node.attrs["axis"]]
    require(np.isfinite(wide).all())
    axes = (axis,) if node.operator.opset >= 13 else tuple(range(axis, x.ndim))
    shifted = wide - wide.max(axes, keepdims=True)
    total = np.exp(shifted).sum(axes, keepdims=True)
    return (np.exp(shifted) / total if node.op == "Softmax" else shifted - np.log(total)).astype(x.dtype)


@_computes("CumSum")
def _cumulative_sum(node: Node, x: Array, axis_operand: Array) -> Array:
    axis, reverse = axis_operand.item(), node.attrs["reverse"]
    terms = widened(np.flip(x, axis) if reverse else x)
    if node.attrs["exclusive"]:
        terms = np.roll(terms, 1, axis)
        np.moveaxis(terms, axis, 0)[:1] = 0
    sums = terms.cumsum(axis).astype(x.dtype, copy=False)
    return np.flip(sums, axis) if reverse else sums


@_computes("Range")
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


@_computes("Reshape")
def _reshape(node: Node, x: Array, target: Array) -> Array:
    sizes = target.tolist()
    require(min(sizes, default=0) >= -1)
    copies = not node.attrs.get("allowzero")
    return x.reshape([x.shape[axis] if size == 0 and copies else size for axis, size in enumerate(sizes)])


@_computes("Flatten")
def _flatten(node: Node, x: Array) -> Array:
    axis = node.attrs["axis"]
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@_computes("Squeeze")
def _squeeze(node: Node, x: Array, axes: Array | None = None) -> Array:
    require(axes is None or axes.size or 1 not in x.shape)
    return x.squeeze(None if axes is None else tuple(axes.ravel().tolist()))


@_computes("Slice")
def _slice(
    node: Node, x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    picks: list[Any] = [slice(None)] * x.ndim
    chosen = range(starts.size) if axes is None else axes.tolist()
    strides = [1] * starts.size if steps is None else steps.tolist()
    for axis, start, end, step in zip(chosen, starts.tolist(), ends.tolist(), strides, strict=True):
        require(step > 0 or end not in END_MARKERS)
        picks[axis] = slice(
            max(start, -x.shape[axis]), end, step
        )  # ONNX clamps the start to the first element
    return x[tuple(picks)]


@_computes("Split")
def _split(node: Node, x: Array, lengths: Array | None = None) -> list[Array]:
    axis, count = node.attrs["axis"], len(node.outputs)
    total = x.shape[axis]
    if lengths is not None and lengths.size:
        require(lengths.sum() == total and lengths.min() >= 0)
        return np.split(x, lengths.cumsum()[:-1], axis)
    require(total % count == 0 or "num_outputs" in node.attrs)
    return np.split(x, -(-total // count) * np.arange(1, count), axis)


@_computes("Pad")
def _pad(node: Node, x: Array, pads: Array, fill: Array | None = None, axes: Array | None = None) -> Array:
    widths, mode = np.zeros((x.ndim, 2), np.int64), node.attrs["mode"]
    widths[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
    require(is_plain(x) and (widths >= 0).all())
    if mode == "constant":
        return np.pad(x, widths, constant_values=0 if fill is None else fill.reshape(()))
    require(mode == "edge" or (widths.max(axis=1) < x.shape).all())
    return np.pad(x, widths, mode)


@_computes("Tile")
def _tile(node: Node, x: Array, repeats: Array) -> Array:
    require(repeats.shape == (x.ndim,))
    return np.tile(x, repeats.tolist())


@_computes("Trilu")
def _trilu(node: Node, x: Array, diagonal: Array | None = None) -> Array:
    require(is_plain(x) and x.ndim >= 2)
    reach = max(x.shape[-2:])
    offset = 0 if diagonal is None else min(max(diagonal.item(), -reach), reach)
    return np.triu(x, offset) if node.attrs["upper"] else np.tril(x, offset)


@_computes("ConstantOfShape")
def _constant_of_shape(node: Node, target: Array) -> Array:
    fill = node.attrs["value"].array() if "value" in node.attrs else np.zeros((), np.float32)
    return np.broadcast_to(fill.reshape(()), target.tolist())


@_computes("OneHot")
def _one_hot(node: Node, indices: Array, depth: Array, values: Array) -> Array:
    count = int(depth.item())
    require(indices.dtype.kind == "i" and count > 0 and (node.operator.opset >= 11 or (indices >= 0).all()))
    is_hot = np.where(indices < 0, indices + count, indices)[..., None] == np.arange(count)
    return values[np.moveaxis(is_hot, -1, node.attrs["axis"]).astype(np.intp)]


def _along_axis(indices: Array, axis: int) -> tuple[Array, ...]:
    require(indices.size)
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return tuple(places)


@_computes("GatherND")
def _gather_nd(node: Node, x: Array, indices: Array) -> Array:
    batch = node.attrs.get("batch_dims", 0)
    require(x.shape[:batch] == indices.shape[:batch] and indices.shape[-1])
    places = np.indices(indices.shape[:-1], sparse=True)[:batch]
    return x[(*places, *np.moveaxis(indices, -1, 0), ...)]


@_computes("ScatterND", "ScatterElements", "Scatter")
def _scatter(node: Node, x: Array, indices: Array, updates: Array) -> Array:
    is_nd = node.op == "ScatterND"
    places = tuple(np.moveaxis(indices, -1, 0)) if is_nd else _along_axis(indices, node.attrs["axis"])
    result, reduction = x.copy(), node.attrs.get("reduction", "none")
    require(places and is_plain(x))
    if reduction == "none":
        result[places] = updates
        require(result[places].tobytes() == updates.tobytes())  # or else the order of the writes matters
    else:
        require(_without_nan(x) is x and _without_nan(updates) is updates)
        {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[reduction].at(
            result, places, updates
        )
    return result


@_computes("NonZero")
def _non_zero(node: Node, x: Array) -> Array:
    require(is_plain(x))
    return np.array(np.nonzero(x), np.int64)


KERNELS.update(
    Concat=lambda node, *parts: np.concatenate(parts, node.attrs["axis"]),
    Expand=lambda node, x, target: np.broadcast_to(x, np.broadcast_shapes(x.shape, target.tolist())),
    Gather=lambda node, x, indices: np.asarray(x.take(indices, node.attrs["axis"]), x.dtype),
    GatherElements=lambda node, x, indices: x[_along_axis(indices, node.attrs["axis"])],
    Identity=lambda node, x: x,
    Shape=lambda node, x: np.array(x.shape[node.attrs.get("start", 0) : node.attrs.get("end")], np.int64),
    Size=lambda node, x: np.array(x.size, np.int64),
    Transpose=lambda node, x: x.transpose(node.attrs.get("perm")),
    Unsqueeze=lambda node, x, axes: np.expand_dims(x, tuple(axes.ravel().tolist())),
    Where=lambda node, choice, a, b: np.where(choice, a, b),
)
