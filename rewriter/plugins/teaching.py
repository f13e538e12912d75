"""`@infers`, with which a plugin teaches the tracker an operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dims import ContradictionError, Dim, Size, TooComplexError
from ..errors import RuleError
from ..graph.facts import Facts
from ..graph.nodes import Declined, Node
from ..graph.tensors import NUMPY_TYPES
from ..patterns.blame import describe_error, location_of
from ..tracker.fallback import infer_unknown
from ..tracker.registry import fresh


@dataclass(eq=False)
class Lesson:
    """What `@infers` makes of a function."""

    operators: tuple[str, ...]  # as "domain::name"
    is_pure: bool
    function: Callable[..., Any]
    location: str

    def __repr__(self) -> str:
        return f"inference {self.function.__name__!r} ({self.location})"

    def __call__(self, node: Node, *operands: Facts | None) -> Sequence[Facts]:
        if any(facts and facts.kind == "tensor" and facts.shape is None for facts in operands):
            return infer_unknown(node)
        try:
            result = self.function(node, *operands)
        except Declined:
            result = None
        except (TooComplexError, ContradictionError):
            raise
        except Exception as error:
            raise RuleError(f"The {self} failed at {node}: {describe_error(error, self.location)}") from error
        if result is None:
            return infer_unknown(node)
        results = result if type(result) in (list, tuple) else [result]
        if not all(map(_is_well_formed, results)):
            raise RuleError(
                f"The {self} is faulty at {node}: it returned {result!r}, not Facts(dtype, shape)."
            )
        # An operand's facts, returned for their shape, also hold its contents and bounds.
        return [Facts(facts.dtype, _shape(facts.shape)) for facts in results]


def infers(*operators: str, pure: bool = False) -> Callable[[Callable[..., Any]], Lesson]:
    """Teach the tracker the types and shapes of operators, each named as "domain.Name".

    The function takes the node and its operands' `Facts`, whose ranks are known. It returns
    `Facts(dtype, shape)`, a list of them for several results, or None if it cannot tell. None in a shape is a
    dim that depends on data. `pure` says that equal operands give equal results, so duplicates are merged.
    """
    if not operators or not all(isinstance(name, str) and all(name.rpartition(".")) for name in operators):
        raise RuleError('@infers takes an operator with its domain, as in @infers("acme.Swish").')
    keys = tuple("::".join(name.rsplit(".", 1)) for name in operators)
    return lambda function: Lesson(keys, pure, function, location_of(function))


def _is_well_formed(facts: object) -> bool:
    if (
        not isinstance(facts, Facts)
        or not isinstance(facts.dtype, int)
        or facts.dtype not in (0, *NUMPY_TYPES)
    ):
        return False
    return facts.shape is None or (isinstance(facts.shape, list | tuple) and all(map(_is_size, facts.shape)))


def _is_size(size: object) -> bool:
    return size is None or isinstance(size, Dim) or (isinstance(size, int | np.integer) and bool(size >= 0))


def _shape(sizes: Sequence[Size | None] | None) -> tuple[Size, ...] | None:
    if sizes is None:
        return None
    return tuple(fresh() if size is None else size if isinstance(size, Dim) else int(size) for size in sizes)
