"""Operators that `onnx.reference` computes for us, where it agrees with runtimes and is soon done."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, helper

from ..graph.facts import FLOAT_TYPES, Facts
from ..graph.node_protos import standalone_proto
from ..graph.nodes import Node
from ..graph.tensors import NUMPY_TYPES, ONNX_TYPES
from .kernels import Array, require, widened

# Work is counted in numbers that numpy holds or visits, so the limit bounds both time and memory.
MAX_WORK = 1 << 25
_IN_PYTHON = 1 << 9  # the work of a term that a loop in Python visits
_IN_BLAS = 1 / 32  # and that of a term of a matrix product
# Older releases get Resize, LRN and others wrong.
IS_TRUSTED = tuple(map(int, onnx.__version__.split(".")[:2])) >= (1, 24)
_TIE = 1e-3  # a coordinate this near to a half or a whole may be rounded either way in float32

# Takes the node, its first result's shape and its operands. Gives the work, or raises where runtimes differ.
Estimate: TypeAlias = Callable[..., float]
Shape: TypeAlias = tuple[int, ...]
ESTIMATES: dict[str, Estimate] = {}
# All others are left to the runtime unless they compute in floats, as they round integers in their own ways.
_EXACT_ON_INTEGERS = frozenset(
    """BlackmanWindow CenterCropPad Compress ConvInteger DepthToSpace Einsum EyeLike HammingWindow HannWindow
    MatMulInteger PRelu ReverseSequence SpaceToDepth TensorScatter TopK Unique""".split()
)
_OLDEST_OPSETS = {"GroupNormalization": 21, "Hardmax": 13, "Resize": 11}  # which gave them today's meaning
_INFERENCE_BY_DEFAULT = 15  # the reference takes an older BatchNormalization for one in training


def by_reference(node: Node, arrays: Sequence[Array | None], results: Sequence[Facts]) -> list[Array]:
    """The node's results. Raises as a kernel does."""
    require(IS_TRUSTED)
    operands = [None if array is None else widened(array) for array in arrays]
    given = [x for x in operands if x is not None]
    opset = node.operator.opset
    require(opset >= _OLDEST_OPSETS.get(node.op, 0))
    require(given[0].size and (given[0].dtype.kind == "f" or node.op in _EXACT_ON_INTEGERS))
    shape = tuple(size if isinstance(size, int) else 1 for size in results[0].shape or ())
    require(ESTIMATES[node.op](node, shape, *operands) <= MAX_WORK)
    require(all(np.isfinite(x).all() for x in given))  # runtimes differ on NaN and infinity
    if node.op == "BatchNormalization":
        opset = max(opset, _INFERENCE_BY_DEFAULT)
    outputs = _run(node, opset, operands)
    require(all(np.isfinite(y).all() for y in outputs))
    return [
        y.astype(NUMPY_TYPES[facts.dtype], copy=False) if facts.dtype in FLOAT_TYPES else y
        for y, facts in zip(outputs, results)
    ]


def _run(node: Node, opset: int, operands: Sequence[Array | None]) -> list[Array]:
    from onnx.reference import ReferenceEvaluator  # slow to import

    proto = standalone_proto(node, [x is not None for x in operands])
    feed = {name: x for name, x in zip(proto.input, operands) if x is not None}
    inputs = [helper.make_tensor_value_info(name, ONNX_TYPES[x.dtype], x.shape) for name, x in feed.items()]
    graph = GraphProto(node=[proto], input=inputs)  # given a bare node, it would take the newest opset
    try:
        outputs = ReferenceEvaluator(graph, opsets={"": opset}).run(list(proto.output), feed)
        return [np.asarray(result) for result in outputs]
    except (AssertionError, AttributeError, RuntimeError) as error:  # its ways to say that it lacks a case
        raise ValueError(error) from error


def _estimates(ops: str) -> Callable[[Estimate], Estimate]:
    def register(estimate: Estimate) -> Estimate:
        ESTIMATES.update(dict.fromkeys(ops.split(), estimate))
        return estimate

    return register


@_estimates(
    """AffineGrid BlackmanWindow Celu CenterCropPad Compress CumProd DepthToSpace DynamicQuantizeLinear Elu
    EyeLike GlobalAveragePool GlobalMaxPool GroupNormalization HammingWindow HannWindow Hardmax HardSigmoid
    HardSwish InstanceNormalization LayerNormalization LeakyRelu LpNormalization MeanVarianceNormalization
    Mish PRelu ReduceLogSumExp ReverseSequence RMSNormalization RotaryEmbedding Selu Shrink Softsign SpaceToDepth
    Swish ThresholdedRelu"""
)
def _in_few_passes(node: Node, shape: Shape, x: Array, *_: Any) -> float:
    return max(x.size, math.prod(shape))


@_estimates("Gelu TensorScatter TopK Unique Col2Im MaxUnpool LRN")
def _element_by_element(node: Node, shape: Shape, x: Array, *_: Any) -> float:
    require(node.attrs.get("sorted", 1) or node.op == "Unique")  # or else the order is the runtime's choice
    return max(x.size, math.prod(shape)) * _IN_PYTHON


@_estimates("QuantizeLinear")
def _quantize(node: Node, shape: Shape, x: Array, *_: Any) -> float:
    require(node.inputs[0].dtype == TensorProto.FLOAT)
    return x.size


@_estimates("BatchNormalization")
def _batch_normalization(node: Node, shape: Shape, x: Array, *_: Any) -> float:
    require(len(node.outputs) == 1 and not node.attrs.get("training_mode") and node.attrs.get("spatial", 1))
    return x.size


def _taps(node: Node, x: Array, kernel: Sequence[int]) -> int:
    """The size of a window, in the cases in which runtimes agree on where the windows lie."""
    attrs = node.attrs
    dilations, pads = attrs.get("dilations") or [1], attrs.get("pads") or [0]
    if attrs["auto_pad"] != "NOTSET":
        is_plain = max(dilations) == 1 and not attrs.get("ceil_mode") and not any(pads)
        require(is_plain and all(step <= size for step, size in zip(attrs.get("strides") or (), kernel)))
    margin = 2 * max(pads) + max(kernel) * max(dilations)
    require(math.prod(x.shape[:2]) * math.prod(size + margin for size in x.shape[2:]) <= MAX_WORK)
    return math.prod(kernel)


@_estimates("Conv ConvInteger")
def _convolution(node: Node, shape: Shape, x: Array, weight: Array, *_: Any) -> float:
    columns = math.prod(shape) // shape[1] * x.shape[1] * _taps(node, x, weight.shape[2:])
    return columns * max(x.ndim, shape[1] // node.attrs["group"] * (_IN_BLAS if node.op == "Conv" else 1))


@_estimates("ConvTranspose")
def _transposed_convolution(node: Node, shape: Shape, x: Array, weight: Array, *_: Any) -> float:
    require(node.attrs["group"] == 1 and "output_shape" not in node.attrs)
    terms = x.size // x.shape[1] * shape[1] * _taps(node, x, weight.shape[2:])
    return terms * max(_IN_PYTHON, x.shape[1] * _IN_BLAS) + math.prod(shape)


@_estimates("AveragePool LpPool MaxPool")
def _pool(node: Node, shape: Shape, x: Array) -> float:
    attrs = node.attrs
    require(len(node.outputs) == 1 and (node.op, attrs["auto_pad"]) != ("MaxPool", "SAME_LOWER"))
    if any(attrs.get("pads", ())):  # the reference moves it about, and a dilated window may hold nothing else
        require(not attrs.get("ceil_mode") and max(attrs.get("dilations") or [1]) == 1)
    require(not (attrs.get("ceil_mode") and attrs.get("count_include_pad")))
    if attrs.get("ceil_mode"):  # the reference puts half of the last window's overhang ahead of the first
        ones = [1] * (x.ndim - 2)
        windows = zip(attrs["kernel_shape"], attrs.get("strides") or ones, attrs.get("dilations") or ones)
        for length, count, (size, stride, dilation) in zip(x.shape[2:], shape[2:], windows):
            require((count - 1) * stride + (size - 1) * dilation <= length)
    terms = math.prod(shape) * _taps(node, x, node.attrs["kernel_shape"])
    return terms if node.op == "AveragePool" else terms * _IN_PYTHON


@_estimates("Resize")
def _resize(node: Node, shape: Shape, x: Array, roi: Any = None, scales: Any = None, *_: Any) -> float:
    attrs, mapping = node.attrs, node.attrs["coordinate_transformation_mode"]
    require(mapping in ("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"))
    require(attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch")
    if (work := math.prod(map(max, x.shape, shape)) * 8 + sum(shape) * _IN_PYTHON) > MAX_WORK:
        return work
    factors = np.divide(shape, x.shape)
    if scales is not None and scales.size:
        factors[list(attrs.get("axes") or range(x.ndim))] = scales
    for old, new, factor in zip(x.shape, shape, factors):
        require(factor == 1 or (old != new and new > 1))
        if attrs["mode"] == "nearest" and factor != 1:
            require(_has_certain_neighbours(mapping, old, new, factor))
    return work / min(factors.min(), 1) if attrs.get("antialias") else work


def _has_certain_neighbours(mapping: str, old: int, new: int, factor: float) -> bool:
    """Whether float32 picks the same nearest positions as exact arithmetic does."""
    if mapping == "align_corners":
        places = np.arange(1, new - 1) * (old - 1) / (new - 1)
    elif factor.is_integer() or math.log2(factor).is_integer():
        return True
    else:
        places = np.arange(1, new) / factor if mapping == "asymmetric" else np.arange(0.5, new) / factor
    return bool((np.abs(2 * places - np.rint(2 * places)) > _TIE * max(1, old / 1024)).all())


@_estimates("GridSample")
def _grid_sample(node: Node, shape: Shape, x: Array, grid: Array) -> float:
    require(node.attrs["mode"] in ("linear", "bilinear"))
    return math.prod(shape) * 2**x.ndim * _IN_PYTHON


@_estimates("Einsum")
def _einsum(node: Node, shape: Shape, *operands: Array) -> float:
    """At most a term for each combination of the letters, and of the axes that `...` stands for."""
    sizes: dict[str | int, int] = {}
    for term, x in zip(node.attrs["equation"].replace(" ", "").partition("->")[0].split(","), operands):
        head, _, tail = term.partition("...")
        labels: list[str | int] = [*head, *range(len(head + tail) - x.ndim, 0), *tail]
        for label, size in zip(labels, x.shape, strict=True):
            sizes[label] = max(sizes.get(label, 0), size)
    is_product = len(operands) == 2 and operands[0].dtype.kind == "f"
    return math.prod(sizes.values()) * (_IN_BLAS if is_product else len(operands)) + math.prod(shape)


@_estimates("MatMulInteger Det")
def _product(node: Node, shape: Shape, x: Array, *_: Any) -> float:
    return max(x.size, math.prod(shape)) * x.shape[-1]


@_estimates("DFT")
def _fourier(node: Node, shape: Shape, x: Array, length: Any = None, axis: Any = None) -> float:
    """At lengths that are no power of two, runtimes are off by more than rounding."""
    require(not (node.attrs["inverse"] and node.attrs["onesided"]))
    place = node.attrs.get("axis", -2) if axis is None else axis.item()
    require((x.shape[place] if length is None else length.item()).bit_count() == 1)
    return max(x.size, math.prod(shape)) * 16


@_estimates("GRU LSTM RNN")
def _recurrence(node: Node, shape: Shape, x: Array, weight: Array, recurrence: Array, *rest: Any) -> float:
    """The reference ignores lengths, clipping and other activations."""
    require(node.operator.given.keys() <= {"hidden_size", "linear_before_reset"} and node.operand(4) is None)
    return x.shape[0] * (x.shape[1] * (weight.size + recurrence.size) + 16 * _IN_PYTHON)
