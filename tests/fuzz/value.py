"""A tensor of the graph being generated."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import onnx

from .sizes import Shape, in_run

if TYPE_CHECKING:
    from .builder import Builder

BOOL, INT8, UINT8, INT32, INT64 = map(np.dtype, ["bool", "int8", "uint8", "int32", "int64"])
FLOATS = FLOAT16, FLOAT32, FLOAT64 = tuple(map(np.dtype, ["float16", "float32", "float64"]))
# The error that rounding may cause, as a share of a tensor's largest magnitude.
TOLERANCE = {FLOAT16: 2e-2, FLOAT32: 2e-4, FLOAT64: 1e-9}

element_type = onnx.helper.np_dtype_to_tensor_dtype


@dataclass(eq=False, slots=True)
class Value:
    builder: "Builder"
    name: str
    dtype: np.dtype | None  # None for sequences and optionals
    shape: Shape | None  # None where it depends on the data
    tolerance: float = 0  # 0 if no rounding went into it
    tame: bool = True  # no NaN, infinity or huge number
    used: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def declare(self, dims: list[int | str] | None = None) -> onnx.ValueInfoProto:
        """Without `dims`, only the rank is stated."""
        return onnx.helper.make_tensor_value_info(
            self.name, element_type(self.dtype), dims or [None] * self.rank
        )

    def has_shape_of(self, array: np.ndarray, run: int) -> bool:
        return self.shape is None or in_run(self.shape, run) == array.shape

    def __add__(self, other):
        return self.builder.elementwise("Add", self, other)

    def __sub__(self, other):
        return self.builder.elementwise("Sub", self, other)

    def __rsub__(self, other):
        return self.builder.elementwise("Sub", other, self)

    def __mul__(self, other):
        return self.builder.elementwise("Mul", self, other)

    def __truediv__(self, other):
        return self.builder.elementwise("Div", self, other)

    def __rtruediv__(self, other):
        return self.builder.elementwise("Div", other, self)

    def __pow__(self, other):
        return self.builder.elementwise("Pow", self, other)

    def __neg__(self):
        return self.builder.elementwise("Neg", self)

    __radd__ = __add__
    __rmul__ = __mul__
