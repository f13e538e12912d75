"""The constants of a quantized weight, in the layout that its kernel reads. They are computed while saving."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from ..graph.facts import FLOAT
from ..graph.model import Model
from ..graph.nodes import Value
from ..graph.tensors import NUMPY_TYPES, LazyTensor
from .rounding import BLOCK, chunks, packed, round_to_int4, round_to_int8
from .weights import Weight

Arrays = list[np.ndarray]


class Layout(enum.Enum):
    COLUMNS = enum.auto()  # int8 [K, N], and a scale for each column
    SAFE_COLUMNS = enum.auto()  # the same, with codes that no integer kernel saturates on
    ROWS = enum.auto()  # int8 [N, K], for lookups
    BLOCKS = enum.auto()  # uint4 [K, N], with scales and zeros [blocks, N]
    SPLIT_BLOCKS = enum.auto()  # uint4 [blocks, BLOCK, N], with scales and zeros [blocks, 1, N]
    PACKED = enum.auto()  # bytes [N, blocks, BLOCK / 2], scales [N, blocks], and zeros two to a byte
    PACKED_ROWS = enum.auto()  # bytes as before, with scales and zeros [N, blocks, 1, 1], for lookups


class Store:
    """`on_progress` is told how many weights have been rounded, and of how many."""

    def __init__(self, model: Model, on_progress: Callable[[int, int], None]) -> None:
        self._model = model
        self._on_progress = on_progress
        self._done: set[Weight] = set()
        self._constants: dict[Weight, list[Value]] = {}
        # The constants of a weight are written one after the other, so one rounding serves all.
        self._arrays = functools.lru_cache(maxsize=1)(self._rounded)

    def constants(self, weight: Weight, layout: Layout) -> list[Value]:
        """The codes, the scales, and the zeros if there are any."""
        if weight not in self._constants:
            self._constants[weight] = [
                self._model.constants.add(
                    LazyTensor(dtype, shape, functools.partial(self._array, weight, layout, index)),
                    f"{weight.value.name or 'weight'}_{suffix}",
                )
                for index, ((dtype, shape), suffix) in enumerate(
                    zip(_types(weight, layout), ("quantized", "scale", "zero_point"))
                )
            ]
        return self._constants[weight]

    def _array(self, weight: Weight, layout: Layout, index: int) -> np.ndarray:
        return self._arrays(weight, layout)[index]

    def _rounded(self, weight: Weight, layout: Layout) -> Arrays:
        self._done.add(weight)
        self._on_progress(len(self._done), max(len(self._constants), 1))
        arrays = [np.empty(shape, NUMPY_TYPES[dtype]) for dtype, shape in _types(weight, layout)]
        has_columns_last = layout not in (Layout.ROWS, Layout.PACKED, Layout.PACKED_ROWS)
        for columns, chunk in chunks(weight.matrix(), weight.factors, weight.is_rotated):
            for array, piece in zip(arrays, _pieces(chunk, layout)):
                place = array[..., columns] if has_columns_last else array[columns]
                place[...] = piece.reshape(place.shape)
        return arrays


def _types(weight: Weight, layout: Layout) -> list[tuple[int, tuple[int, ...]]]:
    k, n = weight.shape
    blocks = -(-k // BLOCK)
    bytes_of_codes = (TensorProto.UINT8, (n, blocks, BLOCK // 2))
    match layout:
        case Layout.COLUMNS | Layout.SAFE_COLUMNS:
            return [(TensorProto.INT8, (k, n)), (FLOAT, (n,))]
        case Layout.ROWS:
            return [(TensorProto.INT8, (n, k)), (FLOAT, (n, 1))]
        case Layout.BLOCKS:
            return [(TensorProto.UINT4, (k, n)), (FLOAT, (blocks, n)), (TensorProto.UINT4, (blocks, n))]
        case Layout.SPLIT_BLOCKS:
            each = (blocks, 1, n)
            return [(TensorProto.UINT4, (blocks, BLOCK, n)), (FLOAT, each), (TensorProto.UINT4, each)]
        case Layout.PACKED:
            return [bytes_of_codes, (FLOAT, (n, blocks)), (TensorProto.UINT8, (n, -(-blocks // 2)))]
        case Layout.PACKED_ROWS:
            return [bytes_of_codes, (FLOAT, (n, blocks, 1, 1)), (TensorProto.UINT8, (n, blocks, 1, 1))]


def _pieces(chunk: np.ndarray, layout: Layout) -> Arrays:
    if layout in (Layout.COLUMNS, Layout.SAFE_COLUMNS, Layout.ROWS):
        codes, scales, _ = round_to_int8(chunk, is_for_integer_kernel=layout is Layout.SAFE_COLUMNS)
        return [codes.T if layout is Layout.ROWS else codes, scales]
    codes, scales, zeros = round_to_int4(chunk)
    assert zeros is not None
    codes = codes.reshape(-1, chunk.shape[1])
    if layout in (Layout.BLOCKS, Layout.SPLIT_BLOCKS):
        nibbles, rows = NUMPY_TYPES[TensorProto.UINT4], len(chunk if layout is Layout.BLOCKS else codes)
        return [codes[:rows].view(nibbles), scales, zeros.view(nibbles)]
    zeros = packed(zeros) if layout is Layout.PACKED else zeros
    return [packed(codes).T, scales.T, zeros.T]
