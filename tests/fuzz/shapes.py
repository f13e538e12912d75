"""Compare the types and shapes written in a model with those of a run."""

import functools
import math
import re
from fractions import Fraction

import numpy as np
import onnx

from .value import element_type

FUNCTIONS = {
    "abs": abs,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "floor": math.floor,
    "max": max,
    "min": min,
    "mod": lambda a, b: a % b,
}
NAMESPACE = (
    FUNCTIONS | {name.title(): function for name, function in FUNCTIONS.items()} | {"Fraction": Fraction}
)
UNNAMED = ("", "?")


@functools.lru_cache(1000)
def compile_dim(text: str):
    return compile(re.sub(r"\b\d+\b", r"Fraction(\g<0>)", text), text, "eval")


def claimed_size(
    dim: onnx.TensorShapeProto.Dimension, actual: int, sizes: dict[str, Fraction]
) -> Fraction | str:
    """A name stands for the size that it is first seen with, and an expression is evaluated."""
    if dim.HasField("dim_value"):
        return dim.dim_value
    text = dim.dim_param
    if text in UNNAMED:
        return actual
    if text.isidentifier():
        return sizes.setdefault(text, Fraction(actual))
    try:
        return eval(compile_dim(text), NAMESPACE, sizes)
    except NameError:  # in terms of a size that no tensor has shown
        return actual
    except (SyntaxError, ZeroDivisionError) as error:
        return repr(error)


def reused_names(model: onnx.ModelProto, arrays: dict[str, np.ndarray]) -> set[str]:
    """The names that the inputs themselves give to several sizes, and that therefore claim nothing."""
    seen = {
        (dim.dim_param, size)
        for value in model.graph.input
        for dim, size in zip(value.type.tensor_type.shape.dim, np.shape(arrays.get(value.name)))
    }
    return {name for name, size in seen if any(name == other and size != rival for other, rival in seen)}


def contradiction(model: onnx.ModelProto, arrays: dict[str, np.ndarray]) -> str | None:
    sizes = {}
    reused = reused_names(model, arrays)
    for value in (*model.graph.input, *model.graph.value_info, *model.graph.output):
        array, tensor = arrays.get(value.name), value.type.tensor_type
        if not isinstance(array, np.ndarray):
            continue
        right = tensor.elem_type in (0, element_type(array.dtype))
        if right and tensor.HasField("shape"):
            dims = tensor.shape.dim
            claimed = tuple(
                size if reused & set(re.findall(r"\w+", dim.dim_param)) else claimed_size(dim, size, sizes)
                for dim, size in zip(dims, array.shape)
            )
            right = len(dims) == array.ndim and claimed == array.shape
        if not right:
            known = {name: int(size) for name, size in sizes.items()}
            said = onnx.helper.printable_type(value.type)
            return f"{value.name} is {array.dtype}{list(array.shape)}, not {said}, where {known}"
    return None
