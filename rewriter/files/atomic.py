"""Puts a model and its data file in place, so that the path holds a whole model at every moment."""

from __future__ import annotations

import itertools
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .disk import readers_of
from .reading import data_paths, entry_path

Chunks = Iterable[bytes]


def replace_model(path: Path, model: Chunks) -> None:
    """Save a model that is a single file."""
    old_data = _own_data_files(path)
    with _staged(path, model) as staged_model:
        _move(staged_model, path)
    _remove(old_data)


def replace_model_and_data(path: Path, model_naming: Callable[[str], Chunks], data: Chunks) -> Path:
    """Save a model with a data file, and return that file. `model_naming` spells the model for a location.

    Two files cannot be swapped in one step. So the data goes under a name that is not in use,
    and replacing the model is the step that switches from the old pair to the new.
    """
    old_data = _own_data_files(path)
    data_path = _free_data_path(path)
    with _staged(data_path, data) as staged_data, _staged(path, model_naming(data_path.name)) as staged_model:
        if old_data:
            _copy_mode(old_data[0], staged_data)
        try:
            _move(staged_data, data_path)
            _move(staged_model, path)
        finally:
            if staged_model.exists():
                data_path.unlink(missing_ok=True)
    _remove(old_data)

    # The model is saved. Where the old data had the usual name, the new data now takes it over by the same
    # kind of switch. Failing at that, as on a file system without hard links, only leaves the numbered name.
    usual_path = _free_data_path(path)
    if usual_path in old_data:
        with suppress(OSError), _staged(path, model_naming(usual_path.name)) as staged_model:
            usual_path.hardlink_to(data_path)
            _move(staged_model, path)
            _remove([data_path])
            return usual_path
    return data_path


@contextmanager
def _staged(path: Path, chunks: Chunks) -> Iterator[Path]:
    """A complete hidden file beside `path`. It is removed at the end unless it was moved."""
    staged = path.with_name(f".rewriter-{uuid.uuid4().hex[:12]}.tmp")
    try:
        with staged.open("xb") as file:
            _copy_mode(path, staged)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        yield staged
    finally:
        staged.unlink(missing_ok=True)


def _copy_mode(old: Path, new: Path) -> None:
    if old.is_file() and not old.is_symlink():
        shutil.copymode(old, new)


def _move(staged: Path, path: Path) -> None:
    _keep_readers_working(path)
    staged.replace(path)  # replaces a link itself, not what it points to


def _remove(paths: list[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # the new model is in place, and a file left over does it no harm
            _keep_readers_working(path)
            path.unlink()


def _keep_readers_working(path: Path) -> None:
    if path.exists():
        for file in readers_of(path):
            file.keep_open()


def _free_data_path(path: Path) -> Path:
    suffixes = itertools.chain([".data"], (f".{number}.data" for number in itertools.count(1)))
    candidates = (path.with_name(path.name + suffix) for suffix in suffixes)
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def _own_data_files(path: Path) -> list[Path]:
    """The data files that go when the model at `path` does: named after it, and used by no other model."""
    neighbours = sorted(path.parent.iterdir())
    own_name = re.compile(re.escape(path.name) + r"(\.\d+)?\.data")
    files = [file for file in neighbours if own_name.fullmatch(file.name)]
    if not files or not (used := data_paths(path).intersection(files)):
        return []
    other_models = [
        file
        for file in neighbours
        if file != path and ".onnx" in file.name.lower() and not file.name.endswith("data")
    ]
    shared = {os.path.realpath(data) for model in other_models for data in data_paths(model)}
    return [
        file
        for file in sorted(used)
        if os.path.realpath(file) not in shared
        and all(reader.model_path in (None, entry_path(path)) for reader in readers_of(file))
    ]
