"""Computes a node's results from constant operands, where all runtimes agree on them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx

from ..graph.facts import Facts
from ..graph.nodes import Node
from ..graph.tensors import NUMPY_TYPES
from ..graph.writer import standalone_proto
from .kernels import KERNELS, Kernel, is_plain

# `onnx.reference` is right on these, and does not loop over elements in Python.
_REFERENCE_OPERATORS = frozenset(
    """Celu DepthToSpace Elu EyeLike HardSigmoid HardSwish LeakyRelu PRelu Selu Shrink Softsign
    SpaceToDepth ThresholdedRelu""".split()
)


def evaluate(
    node: Node, arrays: list[np.ndarray | None], results: Sequence[Facts]
) -> list[np.ndarray] | None:
    """The node's results, which may be views of the operands. None if it is to be left to the runtime."""
    kernel: Kernel | None = KERNELS.get(node.op) or (
        _by_reference if node.op in _REFERENCE_OPERATORS else None
    )
    if kernel is None:
        return None
    try:
        with np.errstate(all="ignore"):
            computed = kernel(node, *arrays)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return None
    outputs = [np.asarray(array) for array in (computed if isinstance(computed, list) else [computed])]
    return outputs if len(outputs) == len(results) and all(map(_agrees, outputs, results)) else None


def _agrees(array: np.ndarray, facts: Facts) -> bool:
    if facts.dtype and array.dtype != NUMPY_TYPES.get(facts.dtype):
        return False
    if facts.shape is None or facts.shape == array.shape:
        return True
    pairs = zip(facts.shape, array.shape)
    return len(facts.shape) == array.ndim and all(a == b or not isinstance(a, int) for a, b in pairs)


def _by_reference(node: Node, *arrays: np.ndarray) -> list[np.ndarray]:
    from onnx.reference import ReferenceEvaluator  # slow to import

    if not all(is_plain(array) and np.isfinite(array).all() for array in arrays):
        raise ValueError("runtimes differ on NaN and infinity")
    proto = standalone_proto(node, [True] * len(arrays))
    evaluator = ReferenceEvaluator(proto, opsets={onnx.defs.ONNX_DOMAIN: node.operator.opset})
    return [np.asarray(result) for result in evaluator.run(None, dict(zip(proto.input, arrays)))]
