"""Tensors that stay in their file until somebody asks for the data."""

from __future__ import annotations

import os
import stat
import threading
import time
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..errors import InvalidModelError
from ..graph.tensors import HEAD_BYTES, Tensor, decode

_CHUNK_BYTES = 1 << 20
_CLOCK_TICK_SECONDS = 0.02
_SAMPLES, _SAMPLE_BYTES = 32, 4096
_live_files: weakref.WeakSet[DataFile] = weakref.WeakSet()


class DataFile:
    """A file as it was at one moment. It is open only while it is read, so a model may have thousands."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._status = self.path.stat()
        if not stat.S_ISREG(self._status.st_mode):
            raise OSError(0, "Not a regular file")
        self.size = self._status.st_size
        self._kept_open: BinaryIO | None = None
        self._lock = threading.Lock()
        _live_files.add(self)
        # File times are coarse: a write in the same tick as the last one would leave them unchanged.
        if 0 <= (age := time.time() - self._status.st_ctime) < _CLOCK_TICK_SECONDS:
            time.sleep(_CLOCK_TICK_SECONDS - age)
        with self.path.open("rb") as file:
            self._sample = _sample(file, self.size)

    def keep_open(self) -> None:
        """Stay readable although the path is about to be replaced or removed."""
        if self._kept_open is None and os.path.samestat(self.path.stat(), self._status):
            self._kept_open = self.path.open("rb")
            weakref.finalize(self, self._kept_open.close)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The file. Leaving the block fails if what was read in it cannot be trusted."""
        try:
            with (
                self._lock,
                nullcontext(self._kept_open) if self._kept_open else self.path.open("rb") as file,
            ):
                yield file
                unchanged = self._is_unchanged(file)
        except OSError as error:
            raise InvalidModelError(
                f"{self.path} can no longer be read ({error.strerror}). Restore it and load the model again."
            ) from error
        if not unchanged:
            raise InvalidModelError(f"{self.path} changed after the model was loaded. Load the model again.")

    def read(self, offset: int, length: int) -> bytes:
        with self.open() as file:
            file.seek(offset)
            return file.read(length)

    def _is_unchanged(self, file: BinaryIO) -> bool:
        now, then = os.fstat(file.fileno()), self._status
        if not os.path.samestat(now, then) or (now.st_size, now.st_mtime_ns) != (self.size, then.st_mtime_ns):
            return False
        # ctime shows a write whose mtime was put back, but new permissions and links move it too.
        if now.st_ctime_ns != then.st_ctime_ns and _sample(file, self.size) != self._sample:
            return False
        self._status = now
        return True


def _sample(file: BinaryIO, size: int) -> int:
    """A checksum of blocks that are spread over the file."""
    checksum = 0
    for offset in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
        file.seek(offset)
        checksum = zlib.crc32(file.read(_SAMPLE_BYTES), checksum)
    return checksum


def readers_of(path: Path) -> list[DataFile]:
    """The loaded models' views of the file at `path`."""
    resolved = path.resolve()
    return [file for file in _live_files if file.path == resolved]


class FileTensor(Tensor):
    """A span of a file in the layout of `TensorProto.raw_data`."""

    __slots__ = ("file", "offset")
    in_memory = False

    def __init__(self, dtype: int, shape: tuple[int, ...], file: DataFile, offset: int) -> None:
        super().__init__(dtype, shape)
        self.file = file
        self.offset = offset

    def array(self) -> np.ndarray:
        return decode(self.dtype, self.shape, self.raw())

    def raw(self) -> bytes:
        return self.file.read(self.offset, self.nbytes)

    def head(self) -> bytes:
        return self.file.read(self.offset, min(HEAD_BYTES, self.nbytes))

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, self.nbytes, _CHUNK_BYTES):
            yield self.file.read(self.offset + start, min(_CHUNK_BYTES, self.nbytes - start))
