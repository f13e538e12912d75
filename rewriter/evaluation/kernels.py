"""The registry of kernels in numpy. A kernel raises where it fails or where runtimes disagree."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..graph.facts import FLOAT_TYPES
from ..graph.tensors import NUMPY_TYPES

Array: TypeAlias = np.ndarray
Kernel: TypeAlias = Callable[..., Any]  # takes the node and its operands, and gives an array or a list

KERNELS: dict[str, Kernel] = {}
FLOATS = frozenset(NUMPY_TYPES[dtype] for dtype in FLOAT_TYPES)


def computes(*ops: str) -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        KERNELS.update(dict.fromkeys(ops, kernel))
        return kernel

    return register


def require(condition: object) -> None:
    if not condition:
        raise ValueError("left to the runtime")


def is_plain(x: Array) -> bool:
    """Whether the type is bool, an integer of at least eight bits or a float of at least sixteen."""
    return x.dtype.kind in "biu" or x.dtype in FLOATS


def widened(x: Array) -> Array:
    """Runtimes compute on 16-bit floats in 32 bits."""
    require(is_plain(x))
    return x.astype(np.float32) if x.dtype in FLOATS and x.itemsize < 4 else x


def without_nan(x: Array) -> Array:
    x = widened(x)
    require(x.dtype.kind != "f" or not np.isnan(x).any())
    return x
