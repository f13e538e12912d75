"""Conversion to newer versions of the default domain. Going down is the engine's lowering."""

from .conversion import at_working_opset, convert_opset, newest_runnable_opset

__all__ = ["at_working_opset", "convert_opset", "newest_runnable_opset"]
