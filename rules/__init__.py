"""rewriter's built-in rules. They use only documented names, and are loaded as any plugin is."""

import importlib
import pkgutil

from rewriter import Rule

# At each node, the rules are tried in the order of these modules, and then those of all others by name.
_ORDER = """
    idle shapes views attention attention_operands grouped_heads nan_guards rotary transposes activations
    normalizations slices concats logic broadcasts gathers elementwise casts clips reductions containers control
    quantization encoders shuffles convolutions products scales siblings statistics
""".split()


def _turn(module: str) -> int:
    name = module.rpartition(".")[2]
    return _ORDER.index(name) if name in _ORDER else len(_ORDER)


_MODULES = sorted((module.name for module in pkgutil.walk_packages(__path__, f"{__name__}.")), key=_turn)
RULES = [
    value
    for module in _MODULES
    for value in vars(importlib.import_module(module)).values()
    if isinstance(value, Rule) and value.function.__module__ == module
]
