"""An operator together with its attribute values."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from onnx import TensorProto

from .schemas import Schema
from .spellings import operand_attributes
from .traits import is_pure


class Operator:
    """Interned for each model, so that nodes do the same thing if they share this object."""

    __slots__ = ("as_attributes", "attrs", "given", "is_pure", "key", "opset", "schema", "unusual")

    def __init__(self, key: str, opset: int, schema: Schema | None, given: Mapping[str, Any]) -> None:
        self.key = key
        self.opset = opset  # of the operator's own domain
        self.schema = schema
        self.given = given  # the attributes that are not at their defaults
        self.as_attributes = operand_attributes(key, opset)
        self.is_pure = is_pure(schema)
        defaults = {k: v for k, v in schema.defaults.items() if k not in self.as_attributes} if schema else {}
        self.attrs: Mapping[str, Any] = MappingProxyType({**defaults, **given})
        # A pattern has to name these: its author may not have thought of them.
        self.unusual = frozenset(given) - (schema.required if schema else frozenset())

    def objection(self, output_count: int, *dtypes: int | None) -> str | None:
        """Why the schema forbids these operands, if it does. None is an omitted operand and 0 an unknown type."""
        schema = self.schema
        if schema is None:
            return None
        if (
            schema.required
            and not schema.has_subgraphs
            and (unset := schema.required - {*self.given, *self.as_attributes})
        ):
            return f"the attribute {min(unset)!r} is missing"
        return _objection(schema, self.opset, output_count, dtypes[:1] if self.as_attributes else dtypes)


@functools.lru_cache(maxsize=4096)
def _objection(schema: Schema, opset: int, output_count: int, dtypes: Sequence[int | None]) -> str | None:
    if not schema.min_inputs <= len(dtypes) <= schema.max_inputs:
        return f"it cannot take {len(dtypes)} operands"
    if not schema.min_outputs <= output_count <= schema.max_outputs:
        return f"it cannot have {output_count} results"
    last = len(schema.input_types) - 1  # which stands for all further operands
    if missing := [i for i, x in enumerate(dtypes) if x is None and min(i, last) in schema.needed_inputs]:
        return f"operand {missing[0]} is missing"
    bound: dict[str, int] = {}
    for index, dtype in enumerate(dtypes):
        if not dtype:
            continue
        if not schema.accepts(index, dtype):
            return f"operand {index} cannot be {type_name(dtype)} at opset {opset}"
        other = bound.setdefault(schema.type_variable(index), dtype)
        if other != dtype and schema.is_homogeneous:
            return f"it mixes {type_name(other)} and {type_name(dtype)}"
    return None


_TYPE_NAMES = {code: name.lower() for name, code in TensorProto.DataType.items()}


def type_name(dtype: int) -> str:
    """An element type as ONNX's text format spells it."""
    return _TYPE_NAMES.get(dtype, f"type {dtype}")
