"""What a folder holds. Links are followed, since a model cache consists of them."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InvalidModelError
from ..files.reading import data_paths

MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext")  # a .json file here is a configuration


@dataclass
class Listing:
    """Paths are relative to `root`."""

    root: Path
    models: dict[Path, list[Path]] = field(default_factory=dict)  # each with its data files
    others: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)  # with the reason


def list_folder(root: Path, without: Path) -> Listing:
    """All below `root`, but for the folder `without`. Raises InvalidModelError if there is no model."""
    listing = Listing(root)
    try:
        _add(listing, Path(), {root.resolve()}, Path(os.path.realpath(without)))
    except OSError as error:
        raise InvalidModelError(f"{error.filename} cannot be read ({error.strerror}).") from error
    if not listing.models:
        raise InvalidModelError(f"The folder {root} holds no .onnx file. Check the path.")
    files = set(listing.others)
    for model, own in listing.models.items():
        named = (Path(os.path.relpath(path, root)) for path in data_paths(root / model))
        own += [path for path in named if path in files]
    data = {path for own in listing.models.values() for path in own}
    listing.others = [path for path in listing.others if path not in data]
    return listing


def _add(listing: Listing, folder: Path, enclosing: set[Path], without: Path) -> None:
    for path in sorted((listing.root / folder).iterdir()):
        entry = folder / path.name
        if path.name == ".git":
            listing.skipped[entry] = "it is the history of a repository"
        elif path.match(".rewriter-*.tmp"):
            listing.skipped[entry] = "it is left from a run that was killed"
        elif os.path.isdir(path):
            real = path.resolve()
            if any(outer.is_relative_to(real) for outer in enclosing):
                listing.skipped[entry] = "it links to a folder that holds it"
            elif real != without:
                listing.folders.append(entry)
                _add(listing, entry, enclosing | {real}, without)
        elif path.suffix.lower() in MODEL_SUFFIXES and not path.name.startswith("._"):  # macOS's notes
            listing.models[entry] = []
        elif os.path.isfile(path):
            listing.others.append(entry)
        else:
            listing.skipped[entry] = "it is a broken link, or no regular file"
