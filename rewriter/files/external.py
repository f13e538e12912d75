"""Finds a tensor's external data, and refuses data that is missing, short or outside the model's folder."""

from __future__ import annotations

import os
from pathlib import Path, PureWindowsPath

from onnx import TensorProto

from ..errors import InvalidModelError
from .disk import DataFile, FileTensor

# Never forgotten, since the weights may live on in a result or a copy when the loaded model is gone.
_loaded_files: set[str] = set()


def was_loaded(path: Path) -> bool:
    """Whether this process has found a model's data in this file."""
    return os.path.realpath(path) in _loaded_files


def entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def set_location(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    tensor.data_location = TensorProto.EXTERNAL
    del tensor.external_data[:]
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


class DataFolder:
    """The folder that a model's data locations are relative to."""

    def __init__(self, folder: Path, model_path: Path | None = None) -> None:
        self.folder = folder
        self.model_path = model_path
        self.files: dict[str, DataFile] = {}

    def tensor(self, proto: TensorProto) -> FileTensor:
        fields = entries(proto)
        location = fields.get("location", "")
        try:
            offset, length = int(fields.get("offset") or 0), int(fields.get("length") or 0)
            if location not in self.files:
                self.files[location] = self._find(location)
        except (ValueError, TypeError, RuntimeError) as error:  # a NUL, bytes that are no text, a link loop
            raise InvalidModelError(
                f"Tensor {proto.name!r} has a damaged data location: {fields}. Export the model again."
            ) from error
        file = self.files[location]
        tensor = FileTensor(proto.data_type, tuple(proto.dims), file, offset)
        if offset < 0 or length not in (0, tensor.nbytes):
            raise InvalidModelError(
                f"Tensor {proto.name!r} needs {tensor.nbytes:,} bytes but is given {length:,} at offset "
                f"{offset:,}. Export the model again."
            )
        if offset + tensor.nbytes > file.size:
            raise InvalidModelError(
                f"The data file {self.folder / location} is too short: it has {file.size:,} bytes, "
                f"and tensor {proto.name!r} ends at {offset + tensor.nbytes:,}. "
                "Download or copy it again in full."
            )
        return tensor

    def _find(self, location: str) -> DataFile:
        path = self.folder / location
        if PureWindowsPath(location).anchor or not any(map(path.resolve().is_relative_to, self._roots())):
            raise InvalidModelError(
                f"The data location {location!r} leads out of the model's folder. "
                "Put the data file itself beside the model, under a relative location."
            )
        try:
            file = DataFile(path)
        except OSError as error:
            raise InvalidModelError(
                f"The model's data file {path} cannot be read ({error.strerror}). "
                "Download or copy it along with the model."
            ) from error
        _loaded_files.add(str(file.path))
        return file

    def _roots(self) -> list[Path]:
        roots = [self.folder.resolve()]
        if self.model_path:  # in the Hugging Face cache, model and data are links into one folder of blobs
            roots.append(self.model_path.resolve().parent)
        return roots
