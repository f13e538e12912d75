"""Computes a node's results from constant operands, where all runtimes agree on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from ..graph.facts import Facts
from ..graph.nodes import Node
from ..graph.tensors import NUMPY_TYPES
from . import arithmetic, indexing  # noqa: F401, as they register their kernels
from .kernels import KERNELS
from .reference import ESTIMATES, by_reference


def evaluate(
    node: Node, arrays: list[np.ndarray | None], results: Sequence[Facts]
) -> list[np.ndarray] | None:
    """The node's results, which may be views of the operands. None if it is to be left to the runtime."""
    if node.op not in KERNELS and node.op not in ESTIMATES:
        return None
    try:
        if all(facts.size == 0 for facts in results):  # a kernel might take memory by the other axes
            return [np.empty(cast("tuple[int, ...]", x.shape), NUMPY_TYPES[x.dtype]) for x in results]
        with np.errstate(all="ignore"):
            kernel = KERNELS.get(node.op)
            computed = kernel(node, *arrays) if kernel else by_reference(node, arrays, results)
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
