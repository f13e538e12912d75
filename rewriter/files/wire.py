"""Takes weights out of a serialized model and puts them back, without holding them in memory.

Only the lengths of the messages around a weight are handled here. All else is left to protobuf.
"""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Iterator
from typing import BinaryIO

from google.protobuf.message import DecodeError
from onnx import TensorProto

from ..graph.bundle import Bundle
from ..graph.protos import INLINE_BYTES, clear_location, is_weight
from ..graph.tensors import Tensor, byte_count
from .external import set_location

Piece = bytes | Tensor  # a tensor stands for its raw data

# The fields that lead from each kind of message to tensors that may be held, by their numbers in onnx.proto.
_ROUTES = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
}
_RAW_DATA = TensorProto.RAW_DATA_FIELD_NUMBER
_PACKED_LIKE_RAW: dict[int, int] = {
    TensorProto.FLOAT: TensorProto.FLOAT_DATA_FIELD_NUMBER,
    TensorProto.DOUBLE: TensorProto.DOUBLE_DATA_FIELD_NUMBER,
}
_DATA_FIELDS = {_RAW_DATA, *_PACKED_LIKE_RAW.values()}
_VARINT, _LENGTH_PREFIXED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_SMALL_NODE_BYTES = 8192  # stack traces make most of PyTorch's nodes a few KiB, too many to look into
_MAX_DEPTH = 100  # protobuf's own limit
_PLACEHOLDER_MARK = b"\n\x08location"


class CutShortError(DecodeError):
    """A field runs past the end of the message around it."""

    def __init__(self, needed: int) -> None:
        self.needed = needed


def strip_weights(file: BinaryIO, size: int, location: str) -> bytes:
    """The model in `file`, with each weight turned into external data that is a span of `location`."""

    def is_large(kind: str, start: int, end: int) -> bool:
        return end - start > (_SMALL_NODE_BYTES if kind == "node" else INLINE_BYTES)

    def strip(start: int, end: int) -> list[Piece]:
        spans = [field for field in _fields(file, start, end) if field[0] in _DATA_FIELDS]
        if len(spans) == 1:
            number, field_start, data_start, data_end = spans[0]
            tensor = TensorProto.FromString(_read(file, start, field_start) + _read(file, data_end, end))
            length = data_end - data_start
            if length > INLINE_BYTES and _is_all_data(tensor, number, length):
                set_location(tensor, location, data_start, length)
                return [tensor.SerializeToString()]
        return [_read(file, start, end)]

    pieces = _splice(file, 0, size, "model", is_large, strip)
    return b"".join(piece for piece in pieces if isinstance(piece, bytes))


def insert_weights(bundle: Bundle) -> list[Piece]:
    """The serialized model with the data of its held tensors inside."""
    data = bundle.proto.SerializeToString()

    def has_placeholder(kind: str, start: int, end: int) -> bool:
        return data.find(_PLACEHOLDER_MARK, start, end) >= 0

    def insert(start: int, end: int) -> list[Piece]:
        proto = TensorProto.FromString(data[start:end])
        if not proto.data_location or (tensor := bundle.tensor(proto)) is None:
            return [data[start:end]]
        clear_location(proto)
        return [proto.SerializeToString() + _header(_RAW_DATA, tensor.nbytes), tensor]

    return _splice(io.BytesIO(data), 0, len(data), "model", has_placeholder, insert)


def total_bytes(pieces: list[Piece]) -> int:
    return sum(len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in pieces)


def _is_all_data(tensor: TensorProto, field_number: int, length: int) -> bool:
    """Whether a field of this length, taken out of `tensor`, is its whole data in the raw layout."""
    return (
        field_number in (_RAW_DATA, _PACKED_LIKE_RAW.get(tensor.data_type))
        and not tensor.data_location
        and is_weight(tensor.data_type, size := math.prod(tensor.dims))
        and byte_count(tensor.data_type, size) == length
    )


def _splice(
    file: BinaryIO,
    start: int,
    end: int,
    kind: str,
    should_enter: Callable[[str, int, int], bool],
    replace_tensor: Callable[[int, int], list[Piece]],
    depth: int = 0,
) -> list[Piece]:
    """The message between `start` and `end`, with its tensors replaced and the lengths around them mended."""
    if kind == "tensor":
        return replace_tensor(start, end)
    if depth > _MAX_DEPTH:
        raise DecodeError("nested too deeply")
    routes = _ROUTES[kind]
    pieces: list[Piece] = []
    copied = start
    for number, field_start, inner_start, inner_end in _fields(file, start, end):
        if number in routes and should_enter(routes[number], inner_start, inner_end):
            inner = _splice(
                file, inner_start, inner_end, routes[number], should_enter, replace_tensor, depth + 1
            )
            pieces += [_read(file, copied, field_start), _header(number, total_bytes(inner)), *inner]
            copied = inner_end
    return [*pieces, _read(file, copied, end)]


def _fields(file: BinaryIO, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """For each length-prefixed field: its number, its start, and the start and end of its contents."""
    while position < end:
        file.seek(position)
        head = file.read(20)  # two varints at most
        tag, used = _varint(head, 0, position)
        wire_type, length = tag & 7, 0
        if wire_type == _LENGTH_PREFIXED:
            length, used = _varint(head, used, position)
        elif wire_type == _VARINT:
            _, used = _varint(head, used, position)
        elif wire_type in _FIXED_BYTES:
            length = _FIXED_BYTES[wire_type]
        else:
            raise DecodeError("unknown wire type")
        if tag < 8:
            raise DecodeError("field number 0")
        field_end = position + used + length
        if field_end > end:
            raise CutShortError(field_end)
        if wire_type == _LENGTH_PREFIXED:
            yield tag >> 3, position, position + used, field_end
        position = field_end


def _varint(head: bytes, index: int, position: int) -> tuple[int, int]:
    value = shift = 0
    while index < len(head):
        byte = head[index]
        index += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, index
        shift += 7
    raise CutShortError(position + index + 1)


def _header(number: int, length: int) -> bytes:
    encoded = bytearray()
    for value in (number << 3 | _LENGTH_PREFIXED, length):
        while value >= 0x80:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)
