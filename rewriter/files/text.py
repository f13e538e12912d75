"""ONNX's text formats, which a file's suffix selects."""

from __future__ import annotations

from pathlib import Path

import onnx
from google.protobuf import json_format, text_format
from onnx import ModelProto, TensorProto

from ..errors import InvalidModelError, SaveError
from ..graph.protos import tensors
from ..graph.tensors import ProtoTensor

_PARSE_ERRORS = (
    onnx.parser.ParseError,
    text_format.Error,
    json_format.Error,
    RuntimeError,
    ValueError,
    IndexError,
)


def text_format_of(path: Path) -> str | None:
    name = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower())
    return None if name == "protobuf" else name


def read_text(path: Path, format_name: str) -> ModelProto:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidModelError(
            f"{path} is not UTF-8 text. Save it as UTF-8, or name it .onnx if it is a binary model."
        ) from error
    try:
        if format_name == "onnxtxt":
            return onnx.parser.parse_model(text)
        return onnx.load_model_from_string(text, format_name)
    except _PARSE_ERRORS as error:
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise InvalidModelError(
            f"{path} is not an ONNX model in the {format_name} format: {' '.join(detail.split())[:240]}"
        ) from error


def to_text(model: ModelProto, format_name: str) -> bytes:
    text = onnx.serialization.registry.get(format_name).serialize_proto(model)
    if format_name == "onnxtxt" and not _has_same_data(text, model):
        raise SaveError("The .onnxtxt format cannot hold all of this model. Save it as .onnx or .textproto.")
    return text


def _has_same_data(text: bytes, model: ModelProto) -> bool:
    """onnx's printer silently leaves out what its syntax lacks, such as sparse and training data."""
    try:
        return not model.training_info and _data(onnx.parser.parse_model(text.decode())) == _data(model)
    except _PARSE_ERRORS:
        return False


def _data(model: ModelProto) -> list[object]:
    return [
        list(tensor.string_data) if tensor.data_type == TensorProto.STRING else ProtoTensor(tensor).raw()
        for tensor, _ in tensors(model)
        if not tensor.data_location
    ]
