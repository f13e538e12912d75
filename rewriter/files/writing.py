"""From a bundle to files, with one weight in memory at a time."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf.message import EncodeError
from onnx import ModelProto, TensorProto
from onnx.checker import MAXIMUM_PROTOBUF

from ..errors import OptionError, SaveError
from ..graph.bundle import Bundle
from ..graph.protos import fill, is_weight, placeholders, with_weights, without_weights
from ..graph.tensors import ProtoTensor, Tensor
from .atomic import replace_model, replace_model_and_data
from .diagnosis import starts_like_a_model
from .disk import FileTensor
from .external import entries, set_location, was_loaded
from .text import text_format_of, to_text
from .usage import is_needed
from .wire import Piece, insert_weights, total_bytes

_PAGE_BYTES = 4096
_CACHE_LINE_BYTES = 64
_MAPPED_BYTES = 1 << 20  # weights of this size start on a page, so that a runtime can map them

Weights = list[tuple[TensorProto, Tensor]]


def write(bundle: Bundle, path: str | os.PathLike[str], external_data: bool | None = None) -> list[Path]:
    """Save atomically, and return the model's path followed by that of its data file, if it has one.

    By default the weights go into a data file if they came from one, or if the model is past 2 GB.
    """
    path = Path(path)
    if external_data not in (None, True, False):
        raise OptionError(f"external_data takes True, False or None, not {external_data!r}.")
    try:
        check_destination(path)
        files, unused = _write(without_weights(bundle), path, external_data)
    except UnicodeDecodeError as error:
        raise SaveError(
            f"The model has text that is not UTF-8: {error.object[:60]!r}. Export it again."
        ) from error
    except UnicodeEncodeError as error:
        raise SaveError(f"A model cannot name the data file {error.object!r}, which is not UTF-8.") from error
    except EncodeError as error:
        raise SaveError("The graph is past protobuf's limit of 2 GB even without its weights.") from error
    except OSError as error:
        raise SaveError(
            f"{path} could not be written ({error.strerror}). Check its folder's free space and permissions, "
            "or choose another path."
        ) from error
    if unused:
        others = f" and {len(unused) - 1:,} more are" if unused[1:] else " is"
        warnings.warn(
            f"The old data file {unused[0]}{others} now unused by {path.name}. "
            "Delete old data once no other model, such as a copy of the old one, needs it.",
            stacklevel=3,
        )
    return files


def _write(bundle: Bundle, path: Path, external_data: bool | None) -> tuple[list[Path], list[Path]]:
    """The new files, and the old data files that stay."""
    weights, format_name = _weights(bundle), text_format_of(path)
    if not (weights and (bundle.external if external_data is None else external_data)):
        pieces = insert_weights(bundle)
        if total_bytes(pieces) <= MAXIMUM_PROTOBUF:
            chunks = [to_text(with_weights(bundle), format_name)] if format_name else _chunks(pieces)
            return [path], replace_model(path, chunks)
        if external_data is not None:
            raise SaveError(
                f"The model has {total_bytes(pieces):,} bytes, past the 2 GB that a single ONNX file can hold. "
                "Save it with external data."
            )
    pieces, offsets = _lay_out(weights)

    def model_naming(location: str) -> list[bytes]:
        _point_at(location, weights, offsets)
        return [to_text(bundle.proto, format_name) if format_name else bundle.proto.SerializeToString()]

    data_path, unused = replace_model_and_data(path, model_naming, _chunks(pieces))
    return [path, data_path], unused


def check_destination(path: Path) -> None:
    """Raises SaveError if no model may be saved there, which is worth knowing before long work."""
    if os.path.isdir(path):
        raise SaveError(f"{path} is a folder. Name a file, such as {path / 'model.onnx'}.")
    if not os.path.isdir(path.parent):
        raise SaveError(f"The folder {path.parent} does not exist. Create it, or choose another path.")
    if not os.access(path.parent, os.R_OK | os.W_OK | os.X_OK):
        raise SaveError(f"The folder {path.parent} is not yours to read and write. Choose another path.")
    if path.suffix.lower() == ".ort":
        raise SaveError(
            f"onnxruntime would take {path} for its own format. Save as .onnx, and convert that with "
            "`python -m onnxruntime.tools.convert_onnx_models_to_ort`."
        )
    if not os.path.exists(path):
        return
    if not path.is_file():
        raise SaveError(f"{path} is not a regular file. Choose another path.")
    if was_loaded(path) or (not starts_like_a_model(path) and is_needed(path)):
        raise SaveError(f"{path} holds a model's weights, which would be lost. Choose another path.")


def _weights(bundle: Bundle) -> Weights:
    """The placeholders whose data will be streamed. The others are filled in."""
    weights = []
    for placeholder, tensor in placeholders(bundle):
        if tensor is None:
            raise SaveError(
                f"The data of tensor {placeholder.name!r}, in {entries(placeholder).get('location')!r}, "
                "was not loaded with the model. Load the model with rewriter.load."
            )
        if is_weight(tensor.dtype, tensor.size) and not _is_smaller_as_varints(tensor):
            weights.append((placeholder, tensor))
        else:
            fill(placeholder, tensor)
    return weights


def _is_smaller_as_varints(tensor: Tensor) -> bool:
    if not isinstance(tensor, ProtoTensor):
        return False
    proto = tensor.proto
    return (
        bool(proto.int32_data or proto.int64_data or proto.uint64_data) and proto.ByteSize() < tensor.nbytes
    )


def write_scratch(bundle: Bundle, data_path: Path) -> ModelProto:
    """Write only the weights, with no care for crashes, and return the model that names them."""
    bundle = without_weights(bundle)
    weights = _weights(bundle)
    pieces, offsets = _lay_out(weights)
    try:
        with data_path.open("wb") as file:
            file.writelines(_chunks(pieces))
    except OSError as error:
        raise SaveError(
            f"The weights could not be written to {data_path.parent} ({error.strerror}). "
            "Set TMPDIR to a folder with room for them."
        ) from error
    _point_at(data_path.name, weights, offsets)
    return bundle.proto


def _lay_out(weights: Weights) -> tuple[list[Piece], dict[Tensor, int]]:
    """The contents of a data file, and where each tensor starts in it."""
    pieces: list[Piece] = []
    offsets: dict[Tensor, int] = {}
    end = 0
    for tensor in dict.fromkeys(tensor for _, tensor in weights):
        padding = -end % (_PAGE_BYTES if tensor.nbytes >= _MAPPED_BYTES else _CACHE_LINE_BYTES)
        pieces += [bytes(padding), tensor]
        offsets[tensor] = end + padding
        end += padding + tensor.nbytes
    return pieces, offsets


def _point_at(location: str, weights: Weights, offsets: dict[Tensor, int]) -> None:
    for placeholder, tensor in weights:
        set_location(placeholder, location, offsets[tensor], tensor.nbytes)


def _chunks(pieces: Iterable[Piece]) -> Iterator[bytes]:
    for piece in pieces:
        if isinstance(piece, bytes):
            yield piece
        elif isinstance(piece, FileTensor):
            yield from piece.chunks()
        else:
            yield _checked_raw(piece)


def _checked_raw(tensor: Tensor) -> bytes:
    """The lengths are written before the data, so data of another length would damage the whole file."""
    try:
        raw = tensor.raw()
    except ValueError as error:
        raise SaveError(f"A tensor of shape {list(tensor.shape)} cannot be read: {error}.") from error
    if len(raw) != tensor.nbytes:
        raise SaveError(
            f"A tensor of shape {list(tensor.shape)} has {len(raw):,} bytes where it needs {tensor.nbytes:,}."
        )
    return raw
