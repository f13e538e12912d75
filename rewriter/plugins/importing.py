"""Finds a plugin by entry point, module name or file, and imports it."""

from __future__ import annotations

import functools
import hashlib
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from ..errors import OptionError, RuleError, suggest
from ..patterns.blame import describe_error

ENTRY_POINT_GROUP = "rewriter.rules"


def import_plugin(name: str | os.PathLike[str]) -> object:
    """The module, or whatever else an entry point names."""
    text = os.fspath(name)
    if not isinstance(name, str) or text.endswith(".py") or os.sep in text or "/" in text:
        path = Path(text).expanduser().resolve()
        try:
            source = path.read_bytes()
        except OSError as error:
            raise OptionError(f"The plugin file {text!r} cannot be read: {error.strerror}.") from None
        return _blaming(text, lambda: _run_file(path, source), f"{path}:1")
    from importlib import metadata  # slow to import

    entry_points = metadata.entry_points(group=ENTRY_POINT_GROUP)
    if targets := {entry.value: entry for entry in entry_points.select(name=name)}:
        if len(targets) > 1:
            raise OptionError(
                f"Several packages offer {name!r}. Name the module: {' or '.join(sorted(targets))}."
            )
        return _blaming(name, targets.popitem()[1].load)
    if (module := _blaming(name, lambda: _import_if_present(name))) is None:
        hint = f"For the file, write '{name}.py'." if os.path.isfile(f"{name}.py") else ""
        raise OptionError(
            f"There is no plugin or module {name!r}. {hint or suggest(name, entry_points.names)}"
        )
    return module


def _blaming(name: str, load: Callable[[], object], location: str = "") -> object:
    try:
        return load()
    except (Exception, SystemExit) as error:
        raise RuleError(f"The plugin {name!r} failed to import: {describe_error(error, location)}") from error


def _import_if_present(name: str) -> ModuleType | None:
    if not all(name.split(".")):
        return None
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise  # the plugin is there, and misses something else


@functools.lru_cache(maxsize=64)
def _run_file(path: Path, source: bytes) -> ModuleType:
    """A file runs again only if it has changed. It may import its neighbours, as a script may."""
    # The last part of the name is the rules' group. The first keeps the file from hiding an installed module.
    module = ModuleType(f"rewriter_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}.{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look for it there
    sys.path.append(folder := str(path.parent))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    finally:
        del sys.path[-1 - sys.path[::-1].index(folder)]
    return module
