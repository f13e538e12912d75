"""What is known about a value on every input on which the model runs."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from onnx import TensorProto

from ..dims import Size, product
from ..operators import type_name
from .tensors import NUMPY_TYPES, Tensor

Shape: TypeAlias = tuple[Size, ...]

MAX_CONTENTS = 64  # the elements of an integer tensor that are followed one by one
MAX_FLOAT_CONTENTS = 8  # few, or each layer's bias would make facts that no other layer shares
MAX_BOUNDED = 4096  # an integer constant up to this size is read for its bounds

BOOL, FLOAT, INT32, INT64 = TensorProto.BOOL, TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64
FLOAT_TYPES: frozenset[int] = frozenset(
    {TensorProto.FLOAT16, TensorProto.BFLOAT16, FLOAT, TensorProto.DOUBLE}
)
INTEGER_RANGES: dict[int, tuple[int, int]] = {
    BOOL: (0, 1),
    **{
        dtype: (int(np.iinfo(numpy_type).min), int(np.iinfo(numpy_type).max))
        for dtype, numpy_type in NUMPY_TYPES.items()
        if np.issubdtype(numpy_type, np.integer)
    },
}
LARGEST_FLOAT = {dtype: float(ml_dtypes.finfo(NUMPY_TYPES[dtype]).max) for dtype in FLOAT_TYPES}


class Bounds(NamedTuple):
    """Every element that is not NaN lies between `low` and `high`, which may be infinite."""

    low: float = -math.inf
    high: float = math.inf
    may_be_nan: bool = True

    @property
    def is_finite(self) -> bool:
        return not self.may_be_nan and -math.inf < self.low and self.high < math.inf


class Fractions(NamedTuple):
    """The exact elements of a small float tensor that was computed from dims."""

    numerators: tuple[Size, ...]
    denominator: int  # a power of two


class Facts(NamedTuple):
    """Immutable and hashable, so that inference can be memoized on it. None, and a dtype of 0, mean unknown."""

    dtype: int = 0
    shape: Shape | None = None
    contents: tuple[Size | None, ...] | None = None  # of a small integer or boolean tensor, flattened
    bounds: Bounds | None = None
    constant: Tensor | None = None  # of a small tensor
    kind: Literal["tensor", "sequence", "optional", "other"] = "tensor"
    element: Facts | None = None  # what holds for all that a sequence or an optional contains
    items: tuple[Facts, ...] | None = None  # of a sequence or an optional whose length is known
    fractions: Fractions | None = None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def size(self) -> Size | None:
        """The element count."""
        return None if self.shape is None else product(self.shape)

    @property
    def ints(self) -> tuple[int, ...] | None:
        """The contents, if each is a plain number."""
        return self.contents if self.constant is not None else None  # type: ignore[return-value]

    @property
    def range(self) -> Bounds:
        """The bounds, or what the type alone says."""
        if self.bounds is not None:
            return self.bounds
        return Bounds(*INTEGER_RANGES[self.dtype], False) if self.dtype in INTEGER_RANGES else Bounds()

    def __str__(self) -> str:
        if self.kind != "tensor":
            return f"{self.kind}({self.element or '?'})"
        dims = "[...]" if self.shape is None else f"[{', '.join(map(str, self.shape))}]"
        text = f"{type_name(self.dtype) if self.dtype else '?'}{dims}"
        if self.contents is not None:
            return f"{text} = {{{', '.join('?' if item is None else str(item) for item in self.contents)}}}"
        return f"{text} in {self.bounds.low:g}..{self.bounds.high:g}" if self.bounds else text


UNKNOWN = Facts()


def is_small(dtype: int, size: int) -> bool:
    """Whether facts carry the data of such a constant."""
    return size <= (MAX_CONTENTS if dtype in INTEGER_RANGES else MAX_FLOAT_CONTENTS)


def facts_of_constant(tensor: Tensor) -> Facts:
    """Reads the data only if there is little of it."""
    dtype, shape = tensor.dtype, tensor.shape
    if not is_small(dtype, tensor.size):
        if dtype in INTEGER_RANGES and tensor.size <= MAX_BOUNDED:
            array = tensor.array()
            return Facts(dtype, shape, None, Bounds(int(array.min()), int(array.max()), False))
        return Facts(dtype, shape)
    if dtype in INTEGER_RANGES:
        contents = tuple(map(int, tensor.array().ravel().tolist()))
        return Facts(
            dtype, shape, contents, Bounds(min(contents, default=0), max(contents, default=0), False), tensor
        )
    if dtype not in FLOAT_TYPES:
        return Facts(dtype, shape, constant=tensor)
    numbers = [x for x in tensor.array().ravel().tolist() if not math.isnan(x)]
    bounds = Bounds(min(numbers, default=0), max(numbers, default=0), len(numbers) < tensor.size)
    return Facts(dtype, shape, None, bounds, tensor)
