"""Importing a module registers its motifs."""

import importlib
import pkgutil

from .registry import MOTIFS

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

__all__ = ["MOTIFS"]
