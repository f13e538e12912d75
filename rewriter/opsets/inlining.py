"""Inlines functions whose nodes can be converted only once the caller's attributes are known."""

from __future__ import annotations

import onnx
import onnx.inliner
from onnx import ModelProto

from ..errors import OptionError
from ..graph.protos import nested


def inline_functions(model: ModelProto) -> ModelProto:
    _pass_defaults(model)
    try:
        inlined = onnx.inliner.inline_local_functions(model, convert_version=False)
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise OptionError(f"Cannot convert the model's functions to another opset: {error}") from error
    if inlined.functions:
        name = inlined.functions[0].name
        raise OptionError(f"Cannot convert function {name!r}, whose opsets differ from the model's.")
    return inlined


def _pass_defaults(model: ModelProto) -> None:
    """Make each call give its function's default attributes, which onnx's inliner ignores."""
    functions = {
        (function.domain, function.name, function.overload): function for function in model.functions
    }
    some_call_omits = False
    forwarded_to = None
    for body in nested(model.graph, *model.functions):
        for node in body.node:
            if function := functions.get((node.domain, node.op_type, node.overload)):
                given = {attribute.name: attribute for attribute in node.attribute}
                some_call_omits |= any(name not in given for name in function.attribute)
                for default in function.attribute_proto:
                    if default.name not in given:
                        node.attribute.append(default)
                    elif given[default.name].ref_attr_name:
                        forwarded_to = function.name
    if some_call_omits and forwarded_to:
        raise OptionError(
            f"Cannot convert function {forwarded_to!r}: whether its defaults apply depends on an outer call. "
            "Optimize the model once without an opset, which inlines its functions, and convert the result."
        )
