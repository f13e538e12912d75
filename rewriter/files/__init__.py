"""Reading and saving models of any size, the bridge to onnx-ir, and opset conversion."""

from .bridge import from_bundle, load, save, to_bundle
from .opsets import convert_opset, newest_runnable_opset
from .reading import read
from .writing import write

__all__ = [
    "convert_opset",
    "from_bundle",
    "load",
    "newest_runnable_opset",
    "read",
    "save",
    "to_bundle",
    "write",
]
