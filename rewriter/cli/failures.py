"""Turns failures into a short message and an exit code."""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys
import warnings
from collections.abc import Iterator

from .terminal import say

EXIT_CODES = {"equal": 0, "different": 1, "unchecked": 3}  # by a verification's status
EXIT_CODES_HELP = """\b
Exit codes:
  0 done              2 wrong option      4 invalid model    6 cannot save
  1 outputs differ    3 could not verify  5 faulty plugin  130 interrupted"""


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Also a decorator. Any other exception is a bug, and keeps its traceback."""
    try:
        _import_rewriter()
        from rewriter import RewriterError

        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}", error=True)
                yield
        except RewriterError as error:
            say(*f"Error: {error}".split("\n"), error=True)
            sys.exit(exit_code(error))
    except KeyboardInterrupt:
        say("Interrupted.", error=True)
        sys.exit(130)


def exit_code(error: Exception) -> int:
    from rewriter import InvalidModelError, OptionError, RuleError, SaveError, VerificationError

    if isinstance(error, VerificationError):
        return EXIT_CODES[error.verification.status]
    codes = {OptionError: 2, InvalidModelError: 4, RuleError: 5, SaveError: 6}
    return next((code for kind, code in codes.items() if isinstance(error, kind)), 1)


def _import_rewriter() -> None:
    """Modules live until the exit, so the collector need not walk them, now or then."""
    if "rewriter" not in sys.modules:
        gc.disable()
        importlib.import_module("rewriter")
        gc.freeze()
        gc.enable()
