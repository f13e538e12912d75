"""Reductions, ArgMax and ArgMin."""

from onnx import TensorProto

from rewriter import Node, Unshared, Value, need, op, reshape, rule

from ..analysis.cuts import axis_of, is_dims, reduced_axes
from ..analysis.observers import need_no_last_bit
from ..analysis.repeats import filled

_PLAIN = "(ReduceSum | ReduceMean | ReduceMax | ReduceMin | ReduceProd)"
# The reductions that continue what another began, where that is not just itself.
_GOES_ON_WITH = {"ReduceL1": ["ReduceL1", "ReduceSum"], "ReduceSumSquare": ["ReduceSum"], "ReduceLogSum": []}


def _reduction(like: Node, x: Value, axes: list[int], keepdims: int) -> Value:
    """The axes count from the front: a kernel may ignore negative ones on an empty tensor."""
    need(axes, "nothing is reduced")
    if like.op in ("ArgMax", "ArgMin"):
        return op.node(like.op, x, **{**like.attrs, "axis": axes[0], "keepdims": keepdims})
    return op.node(like.op, x, axes, keepdims=keepdims)


@rule(f"{_PLAIN}(x, *_)")
def drop_reduction_of_unit_axes(x: Value, out: Value) -> Value | None:
    """Reducing axes of length one at most removes them."""
    if 1 not in x.shape and x.shape != out.facts.shape:
        return None
    need(all(x.shape[axis] == 1 for axis in reduced_axes(out.producer)), "an axis may be longer")
    need(not is_dims(out), "dims are planned")
    return reshape(x, out.shape)


@rule("(ArgMax | ArgMin)(x, **_)")
def fill_index_of_unit_axis(x: Value, out: Value) -> Value:
    """The only position on an axis of length one is 0."""
    need(x.shape[axis_of(out.producer)] == 1, "the axis may be longer")
    return filled(0, out)


@rule("View(reduced := (Reduce | ArgMax | ArgMin)(x, *_), *_)")
def choose_keepdims(x: Value, reduced: Unshared, out: Value) -> Value:
    """A reduction keeps or removes its axes by itself, where a view would do so after it."""
    node = reduced.producer
    axes, keepdims = reduced_axes(node), 1 - node.attrs["keepdims"]
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes]
    need(tuple(shape) == out.shape and not is_dims(out), "the view does something else")
    return _reduction(node, x, axes, keepdims)


@rule("Reduce(inner := Reduce(x, *_), *_)")
def merge_reductions(x: Value, inner: Unshared, out: Value) -> Value:
    """Two reductions of one kind are one, as is a sum of sums of squares or magnitudes."""
    first, second = inner.producer, out.producer
    need(second.op in _GOES_ON_WITH.get(first.op, [first.op]) and not is_dims(out), "they differ in kind")
    if first.op in ("ReduceMax", "ReduceMin"):
        need(not x.bounds.may_be_nan, "runtimes keep or skip NaN depending on where it lies")
    elif x.is_integer:
        is_count = first.op == "ReduceSum" and inner.facts.bounds is not None
        need(is_count, "runtimes round or saturate the first result")
    else:
        need(first.op != "ReduceProd" and x.dtype != TensorProto.FLOAT16, "the first result may overflow")
        if first.op in ("ReduceMean", "ReduceL2", "ReduceLogSumExp"):
            need_no_last_bit(out)
    axes, keepdims = reduced_axes(first), first.attrs["keepdims"]
    need(axes and reduced_axes(second), "nothing is reduced")
    left = [axis for axis in range(x.rank) if keepdims or axis not in axes]
    axes = sorted({*axes, *(left[axis] for axis in reduced_axes(second))})
    result = _reduction(first, x, axes, keepdims and second.attrs["keepdims"])
    need(result.shape == out.shape, "only some of the axes are kept")
    return result
