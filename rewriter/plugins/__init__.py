"""Finding and choosing rules."""

import importlib

from ..engine import Settings
from ..patterns import Rule


def select_rules(rules=(), plugins=(), skip=(), only=None) -> Settings:
    module = importlib.import_module("rewriter_rules")
    built_in = [r for r in vars(module).values() if isinstance(r, Rule)]
    chosen = [r for r in built_in if not {r.name, r.group} & set(skip) and (only is None or {r.name, r.group} & set(only))]
    return Settings(custom=list(rules), built_in=chosen, skipped_steps=set(skip))
