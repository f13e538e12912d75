"""onnx's operator schemas, digested once into plain Python.

An operator's key is its name, behind "domain::" unless it is in the default domain. So `local::Relu` is never
mistaken for `Relu`.
"""

from __future__ import annotations

import functools
from typing import Any, cast

import onnx
from onnx import defs

OLDEST_OPSET = 7  # before it, broadcasting and much else meant something else
NEWEST_OPSET = defs.onnx_opset_version()

_TYPE_CODES = {f"tensor({name.lower()})": code for name, code in onnx.TensorProto.DataType.items()}
_Option = defs.OpSchema.FormalParameterOption


def split_key(key: str) -> tuple[str, str]:
    """The domain and the name."""
    domain, _, name = key.rpartition("::")
    return domain, name


def is_standard(key: str) -> bool:
    return "::" not in key


class Schema:
    """One version of one operator."""

    def __init__(self, key: str, source: defs.OpSchema) -> None:
        self.key = key
        self.source = source
        self.since = source.since_version
        self.is_trusted = source.domain in ("", "ai.onnx.ml")
        self.min_inputs, self.max_inputs = source.min_input, source.max_input
        self.min_outputs, self.max_outputs = source.min_output, source.max_output
        attributes = source.attributes
        self.attribute_types = {
            name: int(cast(int, attribute.type)) for name, attribute in attributes.items()
        }
        self.required = frozenset(name for name, attribute in attributes.items() if attribute.required)
        self.has_subgraphs = onnx.AttributeProto.GRAPH in self.attribute_types.values()
        self.defaults: dict[str, Any] = {
            name: plain_value(attribute.default_value)
            for name, attribute in attributes.items()
            if attribute.default_value.type
        }
        inputs = source.inputs
        self.input_variables = [formal.type_str for formal in inputs]
        self.needed_inputs = [i for i, formal in enumerate(inputs) if formal.option is not _Option.Optional]
        self.is_homogeneous = all(formal.is_homogeneous for formal in inputs)
        self.input_types = [{_TYPE_CODES.get(name, 0) for name in formal.types} for formal in inputs]

    def type_variable(self, index: int) -> str:
        """The name of an operand's type, such as "T". Operands of one name have one type."""
        return self.input_variables[min(index, len(self.input_variables) - 1)]

    def accepts(self, index: int, dtype: int) -> bool:
        """Whether an operand may be a tensor of this element type."""
        return dtype in self.input_types[min(index, len(self.input_types) - 1)]


def plain_value(attribute: onnx.AttributeProto) -> Any:
    """An attribute of numbers or text as a hashable Python value."""
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, list):
        return tuple(
            item.decode(errors="surrogateescape") if isinstance(item, bytes) else item for item in value
        )
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


@functools.lru_cache(maxsize=4096)
def schema_of(key: str, opset: int) -> Schema | None:
    """The schema that holds at this version of the operator's domain, or None if onnx has none."""
    domain, name = split_key(key)
    try:
        return Schema(key, defs.get_schema(name, opset, domain))
    except defs.SchemaError:
        return None
