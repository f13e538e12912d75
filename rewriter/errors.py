"""The exceptions that rewriter raises on purpose. Each message is a line or two that names the cause."""

import difflib
from collections.abc import Iterable


class RewriterError(Exception):
    """The base of all of rewriter's exceptions."""


class InvalidModelError(RewriterError):
    """The model, or its file, is not valid ONNX or is past a stated limit."""


class OptionError(RewriterError):
    """An option is misspelt, contradictory or cannot be applied to this model."""


class RuleError(RewriterError):
    """A rule or a plugin is faulty."""


class SaveError(RewriterError):
    """The model could not be written. Whatever was at the path is still there."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest known name, and the first few of them."""
    names = sorted(set(known))
    nearest = difflib.get_close_matches(name, names, n=1)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    listed = ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")
    return f"{guess}Known: {listed or 'none'}."
