"""The constants of a model. Equal ones, compared by bits, are one value."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable

import numpy as np
from onnx import TensorProto

from .facts import INT64, facts_of_constant
from .nodes import Value
from .tensors import NUMPY_TYPES, ArrayTensor, Tensor

WHOLE_KEY_BYTES = 1024  # a tensor up to this size is its own key


class Constants:
    def __init__(self) -> None:
        self._by_data: dict[Hashable, Value] = {}
        self._by_tensor: dict[Tensor, Value] = {}
        self._undigested: dict[Hashable, Value | None] = {}

    def add(self, tensor: Tensor, name: str | None = None) -> Value:
        """The value that holds this data."""
        if (value := self._by_tensor.get(tensor)) is not None:
            return value
        kind = (tensor.dtype, tensor.shape)
        if tensor.dtype == TensorProto.STRING:
            key: Hashable = (kind, tuple(tensor.array().ravel().tolist()))
        elif tensor.nbytes <= WHOLE_KEY_BYTES:
            key = (kind, tensor.raw())
        elif (head := tensor.head()) is None:
            return self._create(tensor, name)
        elif (kind, head) not in self._undigested:
            value = self._undigested[kind, head] = self._create(tensor, name)
            return value
        else:  # only weights that begin alike are read whole
            if (first := self._undigested[kind, head]) is not None and first.tensor is not None:
                self._by_data[kind, _digest(first.tensor)] = first
                self._undigested[kind, head] = None
            key = (kind, _digest(tensor))
        if (value := self._by_data.get(key)) is None:
            value = self._by_data[key] = self._create(tensor, name)
        return value

    def integers(
        self, numbers: tuple[int, ...], shape: tuple[int, ...] | None = None, dtype: int = INT64
    ) -> Value:
        """A constant of these integers: a vector, unless a shape is given."""
        key = (dtype, shape, numbers)
        if (value := self._by_data.get(key)) is None:
            array = np.array(numbers, NUMPY_TYPES[dtype]).reshape(len(numbers) if shape is None else shape)
            value = self._by_data[key] = self.add(ArrayTensor(array))
        return value

    def _create(self, tensor: Tensor, name: str | None) -> Value:
        value = self._by_tensor[tensor] = Value(name, None, facts_of_constant(tensor))
        value.tensor = tensor
        return value


def _digest(tensor: Tensor) -> bytes:
    return hashlib.sha256(tensor.raw()).digest()
