"""Who reads a data file, and so whether a save may take it away."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .diagnosis import starts_like_a_model
from .external import was_loaded
from .reading import data_paths


def replaceable(path: Path, old_data: Sequence[Path]) -> list[Path]:
    """The data files that go when the model at `path` does: named after it, and needed by nobody else."""
    own_name = re.compile(re.escape(path.name) + r"(\.\d+)?\.data")
    own = [file for file in old_data if file.parent == path.parent and own_name.fullmatch(file.name)]
    return [file for file in own if not is_needed(file)]


def is_needed(data_path: Path) -> bool:
    """Whether this process has loaded a model with this data, or a model in its folder names it."""
    real_path = os.path.realpath(data_path)
    models = filter(starts_like_a_model, data_path.parent.iterdir())
    return was_loaded(data_path) or any(
        os.path.realpath(named) == real_path for model in models for named in data_paths(model)
    )
