"""Where a model is going, as data."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from onnx import TensorProto, defs

from ..errors import OptionError, suggest
from ..operators import is_standard, schema_of, split_key, type_name
from ..operators.schemas import NEWEST_OPSET, OLDEST_OPSET

_GAP = re.compile(r"([^()\s]+)(?:\((\w+(?:=\w+)?)\))?")


@dataclass(frozen=True, eq=False)
class Target:
    """What a runtime can run, and what it runs fast. An operator of another domain is written `acme::Swish`.

    Args:
        opset, ir_version: The newest that it loads.
        preferred_opset: An older model is converted up to this one, if it can be and the caller names none.
        operators: The only standard operators that it runs. By default all.
        without: What it lacks: an operator as in `"Einsum"`, an attribute or an operand as in `"Shape(start)"`,
            an attribute's value as in `"Pad(mode=wrap)"`, or a type as in `"Erf(double)"`.
        avoids: Operators that it runs, but that no fusion should introduce. `op.has` denies them.
            `"ReduceL1-18"` is that operator from opset 18 on.
        types: The only element types that it computes with, as in `onnx.TensorProto`. By default all.
        domains: The other domains that rules may use, with their versions.
        prefers: The rules and groups that are off unless a target asks for them.
        needs_dim_names: Whether it refuses an input with a dynamic dim that has no name.
    """

    name: str
    _: KW_ONLY
    summary: str = ""
    opset: int | None = None
    ir_version: int | None = None
    preferred_opset: int | None = None
    operators: Collection[str] | None = None
    without: Collection[str] = ()
    avoids: Collection[str] = ()
    types: Collection[int] | None = None
    domains: Mapping[str, int] = field(default_factory=dict)
    prefers: Collection[str] = ()
    needs_dim_names: bool = False

    def __post_init__(self) -> None:
        for name in ("operators", "without", "avoids", "prefers"):
            if isinstance(getattr(self, name), str):
                raise OptionError(f"A target's {name} is a list of names, not one text.")
        for name, oldest in {"opset": OLDEST_OPSET, "preferred_opset": OLDEST_OPSET, "ir_version": 4}.items():
            if (version := getattr(self, name)) is not None and not (
                type(version) is int and version >= oldest
            ):
                raise OptionError(f"A target's {name} is a whole number, {oldest} or more, not {version!r}.")
        for dtype in self.types or ():
            if dtype not in TensorProto.DataType.values():
                raise OptionError(f"A target's types are those of onnx.TensorProto, and {dtype!r} is none.")
        for key in filter(is_standard, (*(self.operators or ()), *self._avoided_from, *self._gaps)):
            _require_known(key, self._gaps.get(key, set()))

    @functools.cached_property
    def _gaps(self) -> dict[str, set[str | None]]:
        """By operator: the attributes and types that it lacks, and None if it lacks the whole."""
        gaps: dict[str, set[str | None]] = {}
        for entry in self.without:
            if (match := _GAP.fullmatch(entry)) is None:
                raise OptionError(f"{entry!r} is not written like Einsum, Shape(start) or Erf(double).")
            gaps.setdefault(match[1], set()).add(match[2])
        return gaps

    @functools.cached_property
    def _avoided_from(self) -> dict[str, int]:
        """By operator: the first opset at which it is avoided."""
        entries = (re.fullmatch(r"(.*?)(?:-(\d+))?", entry, re.S) for entry in self.avoids)
        return {match[1]: int(match[2] or 0) for match in entries if match}

    @functools.cached_property
    def has_gaps(self) -> bool:
        """Whether some node may be beyond it."""
        return self.opset is not None or self.lacks_operators

    @property
    def lacks_operators(self) -> bool:
        """Whether it has gaps within its opset."""
        return bool(self.without) or self.operators is not None or self.types is not None

    def lacks(self, key: str) -> bool:
        """Whether it cannot run this operator at all."""
        is_unlisted = self.operators is not None and is_standard(key) and key not in self.operators
        return is_unlisted or None in self._gaps.get(key, ())

    def welcomes(self, key: str, opset: int = NEWEST_OPSET) -> bool:
        """Whether a rule may introduce this operator into a model of this opset."""
        if is_standard(key):
            is_known = self.opset is None or schema_of(key, self.opset) is not None
        else:
            is_known = split_key(key)[0] in self.domains
        return is_known and opset < self._avoided_from.get(key, math.inf) and not self.lacks(key)

    def gap(self, key: str, details: Iterable[str], dtypes: Sequence[int]) -> str | None:
        """What it lacks of a node with these details, as `without` names them, and these types, in words."""
        if self.lacks(key):
            return key
        gaps = self._gaps.get(key, ())
        for detail in details if gaps else ():
            if detail in gaps:
                return f"{key} with {detail}"
        for dtype in filter(None, dtypes):
            if type_name(dtype) in gaps or (self.types is not None and dtype not in self.types):
                return f"{key} on {type_name(dtype)}"
        return None


def _require_known(key: str, details: set[str | None]) -> None:
    """A misspelt gap would pass for one that the model does not touch."""
    if not defs.has(key):
        known = {schema.name for schema in defs.get_all_schemas() if not schema.domain}
        raise OptionError(f"There is no operator {key!r}. {suggest(key, known).partition(' Known:')[0]}")
    for name in sorted(detail.partition("=")[0] for detail in details if detail):
        schema = defs.get_schema(key)
        known = {*schema.attributes, *(operand.name for operand in schema.inputs)}
        if name not in known and name not in map(type_name, TensorProto.DataType.values()):
            raise OptionError(f"{name!r} is no type, attribute or operand of {key}. {suggest(name, known)}")
