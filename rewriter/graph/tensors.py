"""Constant tensors, whose data is read or computed only when somebody asks for it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto, helper, numpy_helper

HEAD_BYTES = 256
KEPT_BYTES = 4096  # a bias is decoded once, and a weight each time that it is read
MAX_LAZY_DEPTH = 16  # each link of a chain computes all the earlier ones again
_PACKED_BITS = {
    "INT4": 4,
    "UINT4": 4,
    "FLOAT4E2M1": 4,
    "INT2": 2,
    "UINT2": 2,
    "FLOAT6E2M3": 6,
    "FLOAT6E3M2": 6,
}
NUMPY_TYPES: dict[int, np.dtype] = {
    t: helper.tensor_dtype_to_np_dtype(t) for t in helper.get_all_tensor_dtypes()
}
ONNX_TYPES: dict[np.dtype, int] = {numpy_type: t for t, numpy_type in NUMPY_TYPES.items()}
BITS: dict[int, int] = {
    t: _PACKED_BITS.get(TensorProto.DataType.Name(t), numpy_type.itemsize * 8)
    for t, numpy_type in NUMPY_TYPES.items()
}


def byte_count(dtype: int, size: int) -> int:
    """The bytes that `size` elements take in a file. A string counts as eight."""
    return (size * BITS[dtype] + 7) // 8


def decode(dtype: int, shape: tuple[int, ...], raw: bytes) -> np.ndarray:
    """The array that `raw` holds in the layout of `TensorProto.raw_data`."""
    if BITS[dtype] < 8:
        return numpy_helper.to_array(TensorProto(data_type=dtype, dims=shape, raw_data=raw))
    return np.frombuffer(raw, NUMPY_TYPES[dtype]).reshape(shape)


class Tensor:
    """A constant. Subclasses say where its data comes from."""

    __slots__ = ("dtype", "nbytes", "shape", "size")
    in_memory = True  # False where keeping the array would make memory grow with the weights

    def __init__(self, dtype: int, shape: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.shape = shape
        self.size = math.prod(shape)
        self.nbytes = byte_count(dtype, self.size) if dtype in BITS else 0

    def array(self) -> np.ndarray:
        """The data. Callers must not write to it."""
        raise NotImplementedError

    def raw(self) -> bytes:
        """The data in the layout of `TensorProto.raw_data`. Strings have no such layout."""
        array = self.array()
        return numpy_helper.from_array(array).raw_data if BITS[self.dtype] < 8 else array.tobytes()

    def head(self) -> bytes | None:
        """The first bytes of `raw`, which tell most weights apart, or None if they are costly to get."""
        return self.raw()[:HEAD_BYTES]

    def write_into(self, proto: TensorProto) -> None:
        """Fill an empty proto with the type, the shape and the data."""
        if self.dtype == TensorProto.STRING:
            proto.CopyFrom(numpy_helper.from_array(self.array()))
        else:
            proto.data_type = self.dtype
            proto.dims.extend(self.shape)
            proto.raw_data = self.raw()


class ArrayTensor(Tensor):
    """A numpy array."""

    __slots__ = ("_array",)

    def __init__(self, array: np.ndarray) -> None:
        super().__init__(ONNX_TYPES.get(array.dtype, TensorProto.STRING), array.shape)
        self._array = array

    def array(self) -> np.ndarray:
        return self._array

    def head(self) -> bytes | None:
        array = self._array
        return (
            super().head() if BITS[self.dtype] < 8 else array.flat[: HEAD_BYTES // array.itemsize].tobytes()
        )


class ProtoTensor(Tensor):
    """A TensorProto with its data inside. It belongs to the caller's model and is never changed."""

    __slots__ = ("_array", "proto")

    def __init__(self, proto: TensorProto) -> None:
        super().__init__(proto.data_type, tuple(proto.dims[:]))
        self.proto = proto
        self._array: np.ndarray | None = None

    def array(self) -> np.ndarray:
        if self._array is not None:
            return self._array
        raw = self.proto.raw_data
        if self.dtype == TensorProto.STRING:  # onnx goes through a numpy type that drops a trailing NUL
            array = np.array([text.decode() for text in self.proto.string_data], object).reshape(self.shape)
        else:
            array = decode(self.dtype, self.shape, raw) if raw else numpy_helper.to_array(self.proto)
        self._array = array if self.nbytes <= KEPT_BYTES else None
        return array

    def raw(self) -> bytes:
        raw = self.proto.raw_data
        if raw and len(raw) != self.nbytes:
            raise ValueError("the data does not fit the shape")
        return raw or super().raw()

    def write_into(self, proto: TensorProto) -> None:
        proto.CopyFrom(self.proto)


class LazyTensor(Tensor):
    """Computed anew from other tensors each time, so that rewritten weights never pile up in memory."""

    __slots__ = ("_compute", "depth")
    in_memory = False

    def __init__(self, dtype: int, shape: tuple[int, ...], compute: Callable[[], np.ndarray]) -> None:
        super().__init__(dtype, shape)
        self._compute = compute
        self.depth = 1  # of the chain of lazy tensors that ends here

    @staticmethod
    def in_place_of(result: Tensor, compute: Callable[[], np.ndarray], sources: Sequence[Tensor]) -> Tensor:
        """A lazy stand-in for `result` if a source is not in memory, and else `result` itself."""
        depth = 1 + max((source.depth for source in sources if isinstance(source, LazyTensor)), default=0)
        if all(source.in_memory for source in sources):
            return result
        if depth > MAX_LAZY_DEPTH:
            return ArrayTensor(result.array())
        lazy = LazyTensor(result.dtype, result.shape, compute)
        lazy.depth = depth
        return lazy

    def array(self) -> np.ndarray:
        return self._compute()

    def head(self) -> None:
        return None
