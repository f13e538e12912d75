"""What the annotation of a rule's parameter asks of the operand that binds to it."""

from __future__ import annotations

import enum
import types
import typing
from typing import Annotated, Any, TypeAlias

from ..graph.nodes import Value


class Demand(enum.Enum):
    """Each value says what is wrong with an operand that does not meet the demand."""

    PRESENT = "is omitted"
    CONSTANT = "is not a constant"
    UNSHARED = "has other users"
    NUMBER = "is not a constant of one element that leaves the rank alone"
    KNOWN = "is not a small integer tensor of known contents"
    INTS = "is not a small constant of integers"


Constant: TypeAlias = Annotated[Value, Demand.CONSTANT]
Unshared: TypeAlias = Annotated[Value, Demand.UNSHARED]
Known: TypeAlias = Annotated[Value, Demand.KNOWN]
Ints: TypeAlias = Annotated[tuple[int, ...], Demand.INTS]


def demands_of(annotation: Any) -> list[Demand]:
    """`float` and `int` take the number out of a constant, and `| None` lets the operand be omitted."""
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    options = typing.get_args(annotation) if is_union else (annotation,)
    demands = [] if type(None) in options else [Demand.PRESENT]
    for option in options:
        demands += [Demand.NUMBER] if option in (float, int) else getattr(option, "__metadata__", ())
    return [demand for demand in demands if isinstance(demand, Demand)]
