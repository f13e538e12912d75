"""Recognises the differences that docs/promise.md states as limits. A campaign counts them apart from faults."""

import re

import numpy as np
import onnx
from onnx import helper

from .rounding import gaps
from .runtime import Feed, run, session

EMPTY_ATTENTION = "Attention refuses an empty tensor"
PRODUCTS = ("Mul", "Div", "Pow", "MatMul", "Gemm", "Conv", "ConvTranspose")
NEAR_THE_TOP = np.finfo(np.float32).max / 2
Arrays = dict[str, np.ndarray]


def is_empty_attention(error: Exception) -> bool:
    return bool(re.search(r"running Attention node.*(batch_size|sequence_length) > 0 was false", str(error)))


def limit_met(
    original: onnx.ModelProto, result: onnx.ModelProto, feed: Feed, arrays: Arrays, is_warned: bool
) -> str | None:
    """The limit that explains why the outputs differ. `arrays` has the original's inner values.

    A kernel's limits count only if the report has warned of them, which it never does without an option.
    """
    if (
        is_warned
        and any("Attention" in node.op_type for node in result.graph.node)
        and hides_scores(original, arrays)
    ):
        return "Attention shows a hidden NaN"
    if overflows_near_the_top(original, arrays):
        return "an overflow near the largest float is not repeated"
    halves = [
        array for array in arrays.values() if isinstance(array, np.ndarray) and array.dtype == np.float16
    ]
    if not all(np.isfinite(array).all() for array in halves) and agree_if_rounded(original, result, feed):
        return "float16 overflows elsewhere"
    return None


def hides_scores(model: onnx.ModelProto, arrays: Arrays) -> bool:
    """Whether a Where mask covers scores that are not finite, or a guard covers such a cache."""
    nodes = model.graph.node
    masked = {node.input[0] for node in nodes if node.op_type == "Softmax"}
    masked |= {node.input[0] for node in nodes if "Cast" in node.op_type and node.output[0] in masked}
    fills = [node for node in nodes if node.op_type == "Where" and node.output[0] in masked]
    scores = [arrays[name] for node in fills for name in node.input[1:] if name in arrays]
    if any(node.op_type == "IsNaN" for node in nodes):
        cached = {node.input[0] for node in nodes if node.op_type == "Concat"}
        scores += [arrays[value.name] for value in model.graph.input if value.name in cached & arrays.keys()]
    return any(array.ndim > 1 and not np.isfinite(array).all() for array in scores)


def overflows_near_the_top(model: onnx.ModelProto, arrays: Arrays) -> bool:
    """Whether a product gives infinity where an operand has a finite number next to the largest float32."""
    products = [node for node in model.graph.node if node.op_type in PRODUCTS and node.output[0] in arrays]
    overflowing = [node for node in products if np.isinf(arrays[node.output[0]]).any()]
    sizes = [
        np.abs(arrays[name].astype(float)) for node in overflowing for name in node.input if name in arrays
    ]
    return any(((size > NEAR_THE_TOP) & (size < np.inf)).any() for size in sizes)


def agree_if_rounded(original: onnx.ModelProto, result: onnx.ModelProto, feed: Feed) -> bool:
    """onnxruntime computes a run of float16 operators in float32. Two Identity nodes in a row end such a run."""
    outputs = []
    for model in (original, result):
        strict = onnx.ModelProto()
        strict.CopyFrom(model)
        for body in (strict.graph, *strict.functions):
            copy_each_result(body)
        outputs.append(run(session(strict), feed))
    want, got = outputs
    return all(want[name].shape == got[name].shape and not gaps(want[name], got[name]).any() for name in want)


def copy_each_result(body: onnx.GraphProto | onnx.FunctionProto) -> None:
    nodes = []
    for node in body.node:
        nodes.append(node)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                copy_each_result(attribute.g)
        for index, name in enumerate(node.output):
            if name and not re.search("Sequence|Optional|Constant$", node.op_type):
                node.output[index] = f"{name}_wide"
                nodes.append(helper.make_node("Identity", [f"{name}_wide"], [f"{name}_copy"]))
                nodes.append(helper.make_node("Identity", [f"{name}_copy"], [name]))
    del body.node[:]
    body.node.extend(nodes)
