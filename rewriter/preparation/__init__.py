"""Changes that the caller asks for by name: another interface, fixed shapes, less metadata."""

from .cutting import cut, require_output_types
from .metadata import remove_metadata
from .shapes import pin_input_shapes

__all__ = [
    "cut",
    "pin_input_shapes",
    "remove_metadata",
    "require_output_types",
]
