"""Models of onnx-ir and rules of onnxscript. Neither library is imported until it is needed."""

from .forms import AnyModel, from_bundle, load, save, to_bundle

__all__ = ["AnyModel", "from_bundle", "load", "save", "to_bundle"]
