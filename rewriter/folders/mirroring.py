"""The output folder. A new one appears whole or not at all; in an old one, each file is replaced whole."""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import InvalidModelError, SaveError
from ..files import read, write
from .listing import Listing


@dataclass
class Mirror:
    listing: Listing
    root: Path  # where to write for now
    is_in_place: bool

    def keep(self, model: Path) -> None:
        """Pass a model on as it is."""
        if self.is_in_place:
            return
        source, data = self.listing.root / model, self.listing.models[model]
        with contextlib.suppress(InvalidModelError):
            if data:  # with data of its own, since the old name may now belong to another model
                write(read(source), self.root / model)
                return
        for path in data:
            if not (self.root / path).exists():
                self.copy(path)
        if os.path.isfile(source) and os.access(source, os.R_OK):
            self.copy(model)

    def copy(self, path: Path) -> None:
        target = self.root / path
        staged = _hidden_beside(target)
        try:
            shutil.copy(self.listing.root / path, staged)
            staged.replace(target)
        finally:
            staged.unlink(missing_ok=True)


@contextlib.contextmanager
def mirror(listing: Listing, output: Path) -> Iterator[Mirror]:
    """Copies all but the models and their data, which the caller writes. Raises SaveError."""
    is_new = not os.path.lexists(output)
    if not is_new and not os.path.isdir(output):
        raise SaveError(f"{output} is not a folder. Name one, as the input is a folder.")
    if not os.path.isdir(output.parent):
        raise SaveError(f"The folder {output.parent} does not exist. Create it, or choose another path.")
    result = Mirror(
        listing, _hidden_beside(output) if is_new else output, not is_new and output.samefile(listing.root)
    )
    try:
        if not result.is_in_place:
            _require_apart(listing, output)
            for folder in (Path(), *listing.folders):
                (result.root / folder).mkdir(exist_ok=True)
            for path in listing.others:
                result.copy(path)
        yield result
        if is_new:
            result.root.rename(output)
    except OSError as error:
        raise SaveError(f"{output} could not be written ({error.filename}: {error.strerror}).") from error
    finally:
        if is_new:
            shutil.rmtree(result.root, ignore_errors=True)


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".rewriter-{uuid.uuid4().hex[:12]}.tmp")


def _require_apart(listing: Listing, output: Path) -> None:
    """Through links, or an input that lies inside the output, a file to write may be one to read."""

    def entry(path: Path) -> str:
        return os.path.join(os.path.realpath(path.parent), path.name)

    paths = [*listing.others, *listing.models, *(path for data in listing.models.values() for path in data)]
    sources = {place(listing.root / path) for path in paths for place in (entry, os.path.realpath)}
    for path in paths:
        if entry(output / path) in sources:
            raise SaveError(
                f"{output / path} is part of the input, which would be lost. Choose another folder."
            )
