"""What the tracker found in a model, and where it lost track, as plain data."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from ..dims import Dim, Knowledge
from ..graph.facts import MAX_CONTENTS, Facts
from ..graph.nodes import Graph, Node, Value
from ..operators import split_key, type_name
from .registry import words
from .tracker import Tracker

_COUNTED_BY_DATA = frozenset(
    words("Compress ImageDecoder NonMaxSuppression NonZero StringNormalizer StringSplit Unique")
)


@dataclass(frozen=True)
class Row:
    """One input, or one result of a node."""

    name: str
    op: str | None  # None for an input
    depth: int  # of nesting in subgraphs
    dtype: str  # "?" if it is unknown
    shape: tuple[int | str, ...] | None
    text: str  # the type, the shape, and the contents or the bounds
    is_resolved: bool  # whether each dim is a number or an expression in the inputs' dims


@dataclass(frozen=True)
class Loss:
    """A node whose result is less well known than its operands."""

    node: str
    op: str
    value: str
    reason: str
    new_dims: tuple[str, ...]  # each with its bounds, such as "1 <= _3 <= 512"


@dataclass
class Overview:
    rows: list[Row] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)

    @property
    def resolved(self) -> int:
        return sum(row.is_resolved for row in self.rows)


def overview_of(tracker: Tracker) -> Overview:
    """Describes the model that the tracker has tracked."""
    overview = Overview()
    _describe(tracker.model.graph, 0, set(), overview)
    return overview


def _describe(graph: Graph, depth: int, seen: set[Dim], overview: Overview) -> None:
    overview.rows += [_row(value, depth) for value in graph.inputs]
    seen.update(*(_inner_symbols(value.facts) for value in graph.inputs))
    for node in graph.nodes:
        if node.graph is None:
            continue
        for subgraph in node.subgraphs.values():
            _describe(subgraph, depth + 1, seen, overview)
        operands_are_known = all(_has_rank(value.facts) for value in node.inputs if value is not None)
        for value in (value for value in node.outputs if value.name != ""):
            overview.rows.append(_row(value, depth))
            born = sorted(_inner_symbols(value.facts) - seen, key=lambda dim: (len(dim.name), dim.name))
            seen.update(born)
            if operands_are_known and (born or not _has_rank(value.facts)):
                dims = tuple(_with_bounds(dim, graph.knowledge) for dim in born)
                overview.losses.append(Loss(node.label, _op(node), value.name or "", _reason(node), dims))


def _row(value: Value, depth: int) -> Row:
    facts = value.facts
    return Row(
        name=value.name or "",
        op=None if value.node is None else _op(value.node),
        depth=depth,
        dtype=type_name(facts.dtype) if facts.dtype else "?",
        shape=None
        if facts.shape is None
        else tuple(x if isinstance(x, int) else str(x) for x in facts.shape),
        text=str(facts),
        is_resolved=_has_rank(facts) and not _inner_symbols(facts),
    )


def _op(node: Node) -> str:
    return node.op if split_key(node.op)[0] else split_key(node.op)[1]


def _has_rank(facts: Facts) -> bool:
    if facts.items is not None:
        return all(map(_has_rank, facts.items))
    return facts.shape is not None or (facts.element is not None and _has_rank(facts.element))


def _inner_symbols(facts: Facts) -> set[Dim]:
    sizes = (*(facts.shape or ()), *(facts.contents or ()))
    return {part for size in sizes if isinstance(size, Dim) for part in size.symbols if part.is_inner}


def _with_bounds(dim: Dim, knowledge: Knowledge) -> str:
    low, high = knowledge.bounds(dim)
    limits = [str(high)] if high < math.inf else [str(limit) for limit in knowledge.upper_limits(dim)]
    return " <= ".join([str(low), str(dim), *limits[:1]])


def _reason(node: Node) -> str:
    if node.is_faulty:
        return "it cannot run"
    if node.operator.schema is None:
        return "the operator is unknown, or its result's size depends on data"
    if node.op == "If":
        return "its branches give different shapes"
    if node.subgraphs:
        return "the number of rounds is not known, or a shape changes from round to round"
    if node.op in _COUNTED_BY_DATA:
        return "the size depends on the data"
    for value in filter(None, node.inputs):
        facts = value.facts
        if facts.kind != "tensor":
            return f"what {value.name!r} holds is not known"
        is_short = facts.rank in (0, 1) and isinstance(facts.size, int) and facts.size <= MAX_CONTENTS
        if is_short and not value.is_constant and None in (facts.contents or [None]):
            return f"the numbers in {value.name!r} are known only at run time"
    return "the size is no simple expression in the operands' dims"
