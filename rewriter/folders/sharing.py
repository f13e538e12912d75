"""One set of options for several models: an option that names a dim or an input applies where that exists."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..dims import StatementError
from ..dims.parsing import names_in
from ..errors import InvalidModelError, OptionError, suggest
from ..files import read
from ..running.feeds import dynamic_dims
from .listing import Listing

_BY_NAME = {"dims": "dim", "input_shapes": "input", "batch_axes": "input"}


def options_by_model(listing: Listing, options: Mapping[str, Any]) -> dict[Path, dict[str, Any]]:
    """Raises OptionError for a name that no model has."""
    if not any(options.get(option) for option in (*_BY_NAME, "assume")):
        return {model: dict(options) for model in listing.models}
    names = {model: _names(listing.root / model, options) for model in listing.models}
    chosen: dict[Path, dict[str, Any]] = {model: {**options, "assume": []} for model in listing.models}
    for option, kind in _BY_NAME.items():
        given = options.get(option) or {}
        known = {name for own in names.values() for name in own[kind]}
        if unknown := [name for name in given if name not in known]:
            raise OptionError(f"No model has the {kind} {unknown[0]!r}. {suggest(unknown[0], known)}")
        for model, own in names.items():
            chosen[model][option] = {name: value for name, value in given.items() if name in own[kind]}
    for statement in options.get("assume", ()):
        try:
            dims = names_in(statement)
        except StatementError as error:
            raise OptionError(f"Cannot assume {statement!r}: {error}.") from None
        if not (fitting := [model for model, own in names.items() if dims <= own["dim"]]):
            raise OptionError(f"No model has all the dims of {statement!r}.")
        for model in fitting:
            chosen[model]["assume"].append(statement)
    return chosen


def _names(path: Path, options: Mapping[str, Any]) -> dict[str, set[str]]:
    inputs = {}
    with contextlib.suppress(InvalidModelError):  # which is told when the model's turn comes
        inputs = {info.name: info.type for info in read(path).proto.graph.input}
    shapes = (shape for name, shape in (options.get("input_shapes") or {}).items() if name in inputs)
    named_by_caller = {size for shape in shapes for size in shape if isinstance(size, str)}
    return {"input": set(inputs), "dim": {*dynamic_dims(inputs), *named_by_caller}}
