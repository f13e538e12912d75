"""From a file to a bundle whose weights stay on disk."""

from __future__ import annotations

import math
import os
import uuid
from pathlib import Path
from typing import TypeGuard

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, helper

from ..errors import InvalidModelError
from ..graph.bundle import Bundle
from ..graph.protos import fill, is_weight, tensors
from ..graph.tensors import BITS, byte_count
from .diagnosis import binary_cause, folder_cause, known_cause
from .disk import DataFile
from .external import DataFolder, entries
from .text import read_text, text_format_of
from .wire import CutShortError, strip_weights

# The location under which a single file's weights are external data in that very file. No model can spell it.
_OWN_FILE = uuid.uuid4().hex


def read(path: str | os.PathLike[str]) -> Bundle:
    """Read a model's graph and its small tensors, and check that the data of all others is there."""
    path = Path(path)
    file, model = _parse(path)
    folder = DataFolder(path.parent, path)
    folder.files[_OWN_FILE] = file
    bundle = Bundle(model)
    for proto, holdable in tensors(model):
        _check_tensor(proto, path)
        if proto.data_location == TensorProto.EXTERNAL:
            tensor = folder.tensor(proto)
            if holdable and is_weight(tensor.dtype, tensor.size):
                bundle.hold(tensor, proto)
            else:
                fill(proto, tensor)
    bundle.external = len(folder.files) > 1
    file.read(0, 0)  # fails if a save has come in between, so that the data may be another model's
    return bundle


def data_paths(path: Path) -> list[Path]:
    """The data files that the model at `path` names. There are none if it is not a model."""
    try:
        _, model = _parse(path)
    except InvalidModelError:
        return []
    locations = {entries(proto).get("location") for proto, _ in tensors(model) if proto.data_location}
    return sorted({path.parent / name for name in locations - {_OWN_FILE} if _is_file_name(name)})


def _is_file_name(location: object) -> TypeGuard[str]:
    return isinstance(location, str) and bool(location) and "\0" not in location


def _parse(path: Path) -> tuple[DataFile, ModelProto]:
    try:
        if path.is_dir():
            raise InvalidModelError(folder_cause(path))
        file = DataFile(path)
        if cause := known_cause(path):
            raise InvalidModelError(cause)
        format_name = text_format_of(path)
        model = read_text(path, format_name) if format_name else _parse_binary(path, file)
    except (OSError, RuntimeError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InvalidModelError(f"{path} cannot be read ({reason}). Check the path.") from error
    if not model.HasField("graph"):
        raise InvalidModelError(f"{path} holds no graph: it is cut short or not an ONNX model. Get it again.")
    if model.ir_version >= 3 and not model.opset_import:
        raise InvalidModelError(f"{path} names no opset, so it is probably cut short. Get it again in full.")
    return file, model


def _parse_binary(path: Path, file: DataFile) -> ModelProto:
    try:
        with file.open() as stream:
            graph_bytes = strip_weights(stream, file.size, _OWN_FILE)
        return ModelProto.FromString(graph_bytes)
    except DecodeError as error:
        needed = error.needed if isinstance(error, CutShortError) else 0
        raise InvalidModelError(binary_cause(path, needed)) from error


def _check_tensor(tensor: TensorProto, path: Path) -> None:
    if fault := _tensor_fault(tensor):
        raise InvalidModelError(f"Tensor {tensor.name!r} of {path} {fault}. Export the model again.")


def _tensor_fault(tensor: TensorProto) -> str | None:
    dtype, dims = tensor.data_type, tensor.dims[:]
    if not isinstance(tensor.name, str) or not isinstance(tensor.doc_string, str):
        return "has a name or description that is not UTF-8"
    if dtype not in BITS:
        return f"has the element type {dtype}, which the installed onnx does not know"
    if min(dims, default=0) < 0:
        return f"has the shape {dims}"
    if tensor.data_location:
        return "has strings in a data file" if dtype == TensorProto.STRING else None
    size = math.prod(dims)
    if dtype != TensorProto.STRING and (raw_bytes := len(tensor.raw_data)):
        needed = byte_count(dtype, size)
        return None if raw_bytes == needed else f"has {raw_bytes:,} bytes where its shape needs {needed:,}"
    count = len(getattr(tensor, helper.tensor_dtype_to_field(dtype)))
    if BITS[dtype] in (2, 4):  # these are packed into bytes in `int32_data` too
        size = byte_count(dtype, size)
    elif dtype in (TensorProto.COMPLEX64, TensorProto.COMPLEX128):
        size *= 2
    return None if count == size else f"has {count:,} values where its shape needs {size:,}"
