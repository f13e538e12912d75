"""Finding and choosing rules: the built-in ones, plugins' and onnxscript's."""

from .selection import built_in_rules, select_rules
from .teaching import infers

__all__ = ["built_in_rules", "infers", "select_rules"]
