"""Narrower types: which values may have them, and the quantizers."""

from .narrowing import run_narrowed

__all__ = ["run_narrowed"]
