"""Our reading of onnxscript's rules relies on its private parts. If a release changes them, only that breaks."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator

from ..errors import RuleError

TESTED_ONNXSCRIPT = "0.7.2"


@contextlib.contextmanager
def bridging() -> Iterator[None]:
    """Also a decorator. Only an error of our own access counts: a deeper one may be the rule's."""
    try:
        yield
    except (ImportError, AttributeError, TypeError) as error:
        modules = (
            str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_tb(error.__traceback__)
        )
        if not all(name.startswith(("rewriter.", "contextlib")) for name in modules):
            raise
        from importlib.metadata import version

        raise RuleError(
            f"rewriter cannot run the rules of onnxscript {version('onnxscript')}, whose insides have changed "
            f"({error}). Install onnxscript=={TESTED_ONNXSCRIPT}, or leave those rules out: all else works."
        ) from error
