"""Conversion between versions of the default domain."""

from .conversion import convert_opset, newest_runnable_opset

__all__ = ["convert_opset", "newest_runnable_opset"]
