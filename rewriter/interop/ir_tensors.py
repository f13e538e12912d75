"""onnx-ir's tensors as ours, and ours as onnx-ir's, without reading either."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx import TensorProto

from ..files.disk import FileTensor
from ..files.external import DataFolder
from ..graph.tensors import HEAD_BYTES, NUMPY_TYPES, Tensor, decode


class BorrowedTensor(Tensor):
    """A tensor of the caller's model. It counts as not in memory, so that the same object comes back."""

    __slots__ = ("original",)
    in_memory = False

    def __init__(self, original: ir.TensorProtocol) -> None:
        super().__init__(int(original.dtype), tuple(original.shape.numpy()))
        self.original = original

    def array(self) -> np.ndarray:
        array = self.original.numpy()
        return array if array.dtype == NUMPY_TYPES[self.dtype] else decode(self.dtype, self.shape, self.raw())

    def raw(self) -> bytes:
        return self.original.tobytes()

    def head(self) -> bytes | None:
        data = self.original.raw
        if isinstance(data, np.ndarray) and self.nbytes == data.nbytes:
            return data.flat[: HEAD_BYTES // data.itemsize].tobytes()
        return self.raw()[:HEAD_BYTES] if isinstance(data, TensorProto) else None


class BorrowedFileTensor(FileTensor):
    """The caller's ExternalTensor, read by us: its own reads each keep a descriptor and the pages."""

    __slots__ = ("original",)

    def __init__(self, original: ir.ExternalTensor, span: FileTensor) -> None:
        super().__init__(span.dtype, span.shape, span.file, span.offset)
        self.original = original


class LentTensor(ir.LazyTensor):
    """One of our tensors in an onnx-ir model."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: Tensor, labelled_like: ir.TensorProtocol) -> None:
        dtype = ir.DataType(tensor.dtype)
        super().__init__(
            lambda: ir.Tensor(tensor.array(), dtype),
            dtype,
            ir.Shape(tensor.shape),
            name=labelled_like.name,
            doc_string=labelled_like.doc_string,
            metadata_props=dict(labelled_like.metadata_props),
        )
        self.tensor = tensor

    def tobytes(self) -> bytes:
        return self.tensor.raw()

    def __deepcopy__(self, memo: object) -> LentTensor:
        return LentTensor(self.tensor, self)  # whose data never changes

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds the data, since it may outlive the file."""
        return ir.serde.deserialize_tensor, (ir.serde.serialize_tensor(self),)


class Borrower:
    """Wraps the tensors of one model, which share their data files."""

    def __init__(self) -> None:
        self._folders: dict[str, DataFolder] = {}

    def borrow(self, tensor: ir.TensorProtocol) -> Tensor:
        if isinstance(tensor, LentTensor):
            return tensor.tensor
        if not isinstance(tensor, ir.ExternalTensor) or not tensor.valid():
            return BorrowedTensor(tensor)
        # onnx_ir.load tells the folder to the graph's tensors, and not to those of functions.
        base = os.fspath(tensor.base_dir) or next(iter(self._folders), "")
        if base not in self._folders:
            self._folders[base] = DataFolder(Path(base))
        return BorrowedFileTensor(tensor, self._folders[base].tensor(ir.serde.serialize_tensor(tensor)))
