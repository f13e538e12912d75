"""A new file is open to nobody whom the files that it succeeds kept out."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def create_in_place_of(old_files: Sequence[Path], path: Path) -> Iterator[BinaryIO]:
    """A new file with the first old one's owner, and with the permissions that all old ones have."""
    old_files = [file for file in old_files if os.path.isfile(file)]
    mode = 0o600 if old_files else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if old_files:
            _copy_access(old_files, path)
        yield file


def _copy_access(old_files: Sequence[Path], path: Path) -> None:
    statuses = [file.stat() for file in old_files]
    with suppress(OSError):  # some file systems have no permissions, and only root may give a file away
        shutil.copystat(old_files[0], path)  # which brings an access control list along
        if os.name == "posix":
            os.chown(path, -1, statuses[0].st_gid)
            os.chown(path, statuses[0].st_uid, -1)
    mode, group = 0o777, path.stat().st_gid
    for status in statuses:
        mode &= status.st_mode
        if status.st_gid != group:  # whose members were among "others" then
            mode &= ~stat.S_IRWXG | (status.st_mode & stat.S_IRWXO) << 3
    with suppress(OSError):
        path.chmod(mode)
