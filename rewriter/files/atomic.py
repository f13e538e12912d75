"""Puts a model and its data file in place, so that the path holds a whole model at every moment."""

from __future__ import annotations

import itertools
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .disk import readers_of
from .permissions import create_in_place_of
from .reading import data_paths
from .usage import replaceable

Chunks = Iterable[bytes]
_PENDING_BYTES = 16 << 20


def replace_model(path: Path, model: Chunks) -> list[Path]:
    """Save a model that is a single file, and return the old model's data files that stay."""
    with _staged(path.parent, model, [path, *data_paths(path)]) as staged_model, _locked(path.parent):
        old_data = data_paths(path)
        _move(staged_model, path)
        return _retire(path, old_data)


def replace_model_and_data(
    path: Path, model_naming: Callable[[str], Chunks], data: Chunks
) -> tuple[Path, list[Path]]:
    """Save a model with a data file, and return that file and the old ones that stay.

    `model_naming` spells the model for a location. Two files cannot be swapped in one step. So the data goes
    under a name that is not in use, and replacing the model is the step that switches from the old pair to the new.
    """

    def switch(data_path: Path, put_data: Callable[[Path], object]) -> None:
        with _staged(path.parent, model_naming(data_path.name), [path]) as staged_model:
            try:
                put_data(data_path)
                _move(staged_model, path)
            finally:
                if staged_model.exists():
                    data_path.unlink(missing_ok=True)

    with _staged(path.parent, data, [path, *data_paths(path)]) as staged_data, _locked(path.parent):
        old_data = data_paths(path)
        switch(data_path := _free_data_path(path), staged_data.replace)
        left = _retire(path, old_data)
        # The model is saved. If that has freed an earlier name, the data takes it over by the same kind of
        # switch. Failing at that, as on a file system without hard links, only leaves the later name.
        if (freed_path := _free_data_path(path)) in old_data:
            with suppress(OSError):
                switch(freed_path, lambda new_path: new_path.hardlink_to(data_path))
                data_path, later_path = freed_path, data_path
                later_path.unlink()
    return data_path, left


@contextmanager
def _staged(folder: Path, chunks: Chunks, old_files: Sequence[Path]) -> Iterator[Path]:
    """A complete hidden file that is to succeed `old_files`. It is removed at the end unless it was moved."""
    staged = folder / f".rewriter-{uuid.uuid4().hex[:12]}.tmp"
    try:
        with create_in_place_of(old_files, staged) as file:
            _write_behind(file, chunks)
            file.flush()
            os.fsync(file.fileno())
        yield staged
    finally:
        staged.unlink(missing_ok=True)


def _write_behind(file: BinaryIO, chunks: Chunks) -> None:
    """The disk works while we do, and what it has taken leaves the system's cache, whose pages are then reused."""
    pending = 0
    for chunk in chunks:
        pending += file.write(chunk)
        if pending >= _PENDING_BYTES and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            pending = 0


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Saves into one folder, by threads or processes, take turns at choosing and changing names."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):  # Windows and some network file systems have no such lock
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child would keep the lock
        yield


def _move(staged: Path, path: Path) -> None:
    if path.exists():
        for file in readers_of(path):
            file.keep_open()
    staged.replace(path)  # replaces a link itself, not what it points to


def _free_data_path(path: Path) -> Path:
    suffixes = itertools.chain([".data"], (f".{number}.data" for number in itertools.count(1)))
    candidates = (path.with_name(path.name + suffix) for suffix in suffixes)
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def _retire(path: Path, old_data: Sequence[Path]) -> list[Path]:
    """Remove the data files that go with the model that was at `path`, and return those that stay."""
    with suppress(OSError):  # the new model is in place, and a file left over does it no harm
        for file in replaceable(path, old_data):
            file.unlink()
    return [file for file in old_data if os.path.lexists(file)]
