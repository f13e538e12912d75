"""What an operator's inference function is, and what it may use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Protocol, TypeAlias, TypeVar, cast

from ..dims import Dim, Size
from ..graph.facts import Facts, Shape
from ..graph.nodes import Graph, Node

# Takes the node and then its operands' facts, None for an omitted one. Results are memoized, so of the node
# it may use only the operator, the attributes and the number of results. Results that it omits are unknown.
Inference: TypeAlias = Callable[..., Facts | Sequence[Facts]]
F = TypeVar("F", bound=Inference)
G = TypeVar("G", bound=Callable[..., list[Facts]])

INFERENCES: dict[str, Inference] = {}
# These take the tracker ahead of the node.
SUBGRAPH_INFERENCES: dict[str, Callable[..., list[Facts]]] = {}


class Tracking(Protocol):
    """What an inference may ask of the tracker that calls it."""

    inferences: dict[str, Inference]
    doubts: list[Dim]  # the results would be simpler if these dims could not be 0

    def fresh(self, low: Size = 0, high: Size | None = None) -> Dim: ...


ACTIVE_TRACKER: ContextVar[Tracking] = ContextVar("tracker")


class CannotRun(Exception):
    """The node fails on every input. The argument says why."""


def infers(*ops: str) -> Callable[[F], F]:
    """Register a function as the inference for these operators."""

    def register(function: F) -> F:
        INFERENCES.update(dict.fromkeys(ops, function))
        return function

    return register


def infers_with_subgraphs(op: str) -> Callable[[G], G]:
    """Register a function that tracks a node's subgraphs, and gives the facts of its results."""

    def register(function: G) -> G:
        SUBGRAPH_INFERENCES[op] = function
        return function

    return register


def subgraph_of(node: Node, name: str, output_count: int) -> Graph:
    graph = node.subgraphs.get(name)
    if graph is None or len(graph.outputs) != output_count:
        raise CannotRun(f"it needs a {name} with {output_count} outputs")
    return graph


def words(text: str) -> list[str]:
    """A long list of operators, written compactly."""
    return text.split()


def fresh(low: Size = 0, high: Size | None = None) -> Dim:
    """A new dim, for a size that depends on data or that we cannot work out."""
    return ACTIVE_TRACKER.get().fresh(low, high)


def doubt_zero(size: Size) -> None:
    """Have the tracker look whether the model can run at all where this dim is 0."""
    if isinstance(size, Dim):
        ACTIVE_TRACKER.get().doubts.append(size)


def fresh_shape(rank: int | None) -> tuple[Dim, ...] | None:
    return None if rank is None else tuple(fresh() for _ in range(rank))


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise CannotRun(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def positive_axes(axes: Sequence[int], rank: int) -> list[int]:
    """For operators that forbid naming an axis twice."""
    result = [positive_axis(axis, rank) for axis in axes]
    if len(set(result)) < len(result):
        raise CannotRun(f"the axes {list(axes)} repeat an axis")
    return result


def ranked(x: Facts, rank: int) -> Shape:
    """The shape of an operand that has to have this rank."""
    if x.shape is None:
        return tuple(fresh() for _ in range(rank))
    if len(x.shape) != rank:
        raise CannotRun(f"an operand has rank {len(x.shape)}, not {rank}")
    return x.shape


def as_numbers(shape: Shape | None) -> tuple[int, ...]:
    """A shape that is known to consist of numbers, such as that of a tensor with contents."""
    return cast("tuple[int, ...]", shape)


def single(x: Facts | None) -> Size | None:
    """The one integer in a tensor, if it is known."""
    return x.contents[0] if x is not None and x.contents is not None and len(x.contents) == 1 else None


def replaced(shape: Shape, axis: int, *sizes: Size) -> Shape:
    """The shape with any number of sizes in the place of one axis."""
    axis = positive_axis(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
