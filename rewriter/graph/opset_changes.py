"""What operators came to say in later opsets without a trace in their schemas: only the text has it."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable
from typing import TypeAlias

from onnx import TensorProto

from ..operators import REDUCTIONS
from .nodes import Node

Test: TypeAlias = Callable[[Node], bool]
# By operator: the first opset that can say it, the words for it, and whether a node may say it.
CHANGES: dict[str, list[tuple[int, str, Test]]] = defaultdict(list)
_WITH_AXES = """ArgMax ArgMin Compress Concat Flatten Gather Hardmax LogSoftmax OneHot Scan ScatterElements Slice
    Softmax Split Squeeze TopK Unsqueeze""".split()


def _since(opset: int, words: str, *keys: str) -> Callable[[Test], Test]:
    def register(test: Test) -> Test:
        for key in keys:
            CHANGES[key].append((opset, words, test))
        return test

    return register


@_since(9, "without a batch axis", "Scan")
@_since(21, "with a scale for each channel", "GroupNormalization")
def _always(node: Node) -> bool:
    return True


@_since(8, "that broadcasts", "Max", "Mean", "Min", "Sum")
def _broadcasts(node: Node) -> bool:
    return any(x.facts.shape is None or x.facts.shape != node.out.facts.shape for x in node.inputs)


@_since(9, "on string", "Cast")
def _casts_text(node: Node) -> bool:
    return TensorProto.STRING in (node.inputs[0].dtype, node.out.dtype)


@_since(11, "with a negative axis", *_WITH_AXES, *REDUCTIONS)
def _has_negative_axis(node: Node) -> bool:
    if node.op in ("Slice", "Squeeze", "Unsqueeze", *REDUCTIONS):
        axes = node.operand(3 if node.op == "Slice" else 1)
        return axes is not None and axes.bounds.low < 0
    attrs = node.attrs
    is_last = node.op in ("OneHot", "TopK") and attrs["axis"] == -1
    listed = (attrs.get("axis", 0), *attrs.get("scan_input_axes", ()), *attrs.get("scan_output_axes", ()))
    return min(listed) < 0 and not is_last  # which was their default all along


@_since(11, "with indices that may be negative", "Gather", "OneHot", "ScatterElements")
def _indexes_from_the_end(node: Node) -> bool:
    indices = node.inputs[0 if node.op == "OneHot" else 1]
    with node.graph.knowledge.active() if node.graph else contextlib.nullcontext():
        # Of Abs, the one integer that stays negative is no index.
        return not indices.is_nonnegative and indices.op != "Abs"


@_since(11, "that works out its padding", "ConvTranspose")
def _pads_itself(node: Node) -> bool:
    return node.attrs["auto_pad"].startswith("SAME") or "output_shape" in node.attrs


@_since(11, "whose branches differ in shape", "If")
def _branches_differ(node: Node) -> bool:
    first, second = ([value.facts.shape for value in branch.outputs] for branch in node.subgraphs.values())
    return any(
        len(a) != len(b) or any(type(m) is type(n) is int and m != n for m, n in zip(a, b))
        for a, b in zip(first, second)
        if a is not None and b is not None
    )


@_since(11, "that is no plain upsampling", "Resize")
def _is_beyond_upsampling(node: Node) -> bool:
    """Old opsets resize by scales from the corner, and agree on how to round only where an axis grows."""
    attrs = node.attrs
    is_plain = attrs["mode"] == "linear" or (attrs["mode"], attrs["nearest_mode"]) == ("nearest", "floor")
    grows = len(node.inputs) == 3 and node.inputs[2].bounds.low >= 1
    return not (is_plain and grows and attrs["coordinate_transformation_mode"] == "asymmetric")


@_since(11, "whose limits cross", "Clip")
def _limits_cross(node: Node) -> bool:
    low, high = node.operand(1), node.operand(2)
    return low is not None and high is not None and low.bounds.high > high.bounds.low


@_since(12, "with a mask", "Dropout")
@_since(14, "with statistics", "BatchNormalization")
def _has_further_results(node: Node) -> bool:
    return any(value.name != "" for value in node.outputs[1:])


@_since(13, "along another axis than the last", "Hardmax", "LogSoftmax", "Softmax")
def _leaves_later_axes(node: Node) -> bool:
    return node.attrs["axis"] != -1 and node.attrs["axis"] + 1 != node.inputs[0].facts.rank


@_since(13, "with several scales", "DequantizeLinear", "QuantizeLinear")
def _has_several_scales(node: Node) -> bool:
    return node.inputs[1].facts.shape not in ((), (1,))


@_since(16, "with half_pixel", "RoiAlign")
@_since(19, "with half_pixel_symmetric", "Resize")
def _has_new_coordinates(node: Node) -> bool:
    new_mode = "half_pixel" if node.op == "RoiAlign" else "half_pixel_symmetric"
    return node.attrs["coordinate_transformation_mode"] == new_mode


@_since(18, "with this reduction", "ScatterElements", "ScatterND")
def _scatters_extremes(node: Node) -> bool:
    return node.attrs["reduction"] not in ("none", "add", "mul")


@_since(18, "on what is no optional", "OptionalGetElement", "OptionalHasElement")
def _takes_no_optional(node: Node) -> bool:
    return not node.inputs or node.inputs[0].facts.kind != "optional"


@_since(19, "that wraps", "Pad")
def _wraps(node: Node) -> bool:
    return node.attrs["mode"] == "wrap"


@_since(20, "with a computed axis", "DFT")
def _computes_its_axis(node: Node) -> bool:
    return len(node.inputs) > 2 and not node.inputs[2].is_constant


@_since(20, "on other data than images", "GridSample")
def _samples_no_image(node: Node) -> bool:
    return node.inputs[0].facts.rank != 4


@_since(22, "whose last window may start in the padding", "AveragePool", "LpPool", "MaxPool")
def _may_skip_a_window(node: Node) -> bool:
    kernel = node.attrs["kernel_shape"]
    strides, pads = (
        node.attrs.get("strides") or [1] * len(kernel),
        node.attrs.get("pads") or [0] * len(kernel),
    )
    reaches_past = any(
        pad + stride > size for size, stride, pad in zip(kernel, strides, pads[-len(kernel) :])
    )
    return bool(node.attrs["ceil_mode"]) and reaches_past


@_since(28, "on floats with fmod=0", "Mod")
def _floors_floats(node: Node) -> bool:
    return node.out.is_float and not node.attrs["fmod"]


@_since(29, "on a vector", "Gemm")
def _multiplies_a_vector(node: Node) -> bool:
    return node.inputs[0].facts.rank != 2
