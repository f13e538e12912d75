"""The caller's own inputs."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from onnx import GraphProto, TypeProto, helper

from ..errors import OptionError, suggest
from .feeds import declared_shape
from .runtime import Feed

Source: TypeAlias = Feed | str | os.PathLike[str]
Feeds: TypeAlias = Source | Sequence[Source] | None


def given_feeds(feeds: Feeds, graph: GraphProto) -> list[Feed]:
    """Reads the .npz files, and gives each value its input's type. Raises OptionError."""
    sources = feeds if isinstance(feeds, list | tuple) else [] if feeds is None else [feeds]
    inputs = {info.name: info.type for info in graph.input}
    return [
        {name: _fitted(name, value, inputs) for name, value in _read(source).items()} for source in sources
    ]


def _read(source: Any) -> Feed:
    if isinstance(source, Mapping):
        return source
    if not isinstance(source, str | os.PathLike):
        raise OptionError("feeds takes arrays by input name, the path of an .npz file, or a list of those.")
    try:
        with open(source, "rb") as file:
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except OSError as error:
        raise OptionError(f"Cannot read {source}: {error.strerror}.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise OptionError(
            f"{source} is not an .npz file of plain arrays. Write it with numpy.savez(path, NAME=array)."
        ) from None


def _fitted(name: str, value: Any, inputs: Mapping[str, TypeProto]) -> Any:
    if name not in inputs:
        raise OptionError(f"The model has no input {name!r} to feed. {suggest(str(name), inputs)}")
    if not (declared := inputs[name]).HasField("tensor_type"):
        return value
    try:
        array = np.asarray(value)
    except ValueError:
        raise OptionError(f"The input {name!r} is fed rows of unequal lengths.") from None
    shape = declared_shape(name, declared)
    fits = len(shape) == array.ndim and all(isinstance(a, str) or a == b for a, b in zip(shape, array.shape))
    if declared.tensor_type.HasField("shape") and not fits:
        raise OptionError(f"The input {name!r} has the shape {shape}, but is fed {list(array.shape)}.")
    dtype = helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type)
    is_number = array.dtype.kind in "biuf"
    if dtype.kind in "biu" and is_number:
        with np.errstate(invalid="ignore"):
            is_lossless = np.array_equal(array.astype(dtype), array)
    else:
        is_lossless = array.dtype == dtype or is_number != (dtype.kind == "O")
    if not is_lossless:
        raise OptionError(
            f"The input {name!r} is {dtype}, which cannot hold the {array.dtype} that it is fed."
        )
    return array.astype(dtype)
