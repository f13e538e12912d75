"""Naming the file and line of other people's code."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable
from typing import Any


def location_of(function: Callable[..., Any]) -> str:
    """Where a function is defined, as "file:line"."""
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return "an unknown file" if code is None else f"{code.co_filename}:{code.co_firstlineno}"


def describe_error(error: BaseException, location: str) -> str:
    """The error, and the last line that it passed through in the file of `location`."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{type(error).__name__}: {error.msg} ({error.filename}:{error.lineno})"
    frames = traceback.extract_tb(error.__traceback__)
    frames_with_files = [frame for frame in frames if not frame.filename.startswith("<frozen")]
    own = [frame for frame in frames if frame.filename == location.rpartition(":")[0]]
    last = (own or frames_with_files)[-1]
    return f"{type(error).__name__}: {error} ({last.filename}:{last.lineno})"
