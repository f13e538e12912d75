"""Takes the arithmetic on dims out of the graph while rules run, and keeps what is needed to put it back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias, cast

from ..dims import Size
from ..graph.facts import INT32, INT64
from ..graph.model import Model
from ..graph.nodes import Graph, Node, Value
from ..operators import DIMS, REDUCTIONS, VIEWS
from .editor import graphs

Key: TypeAlias = tuple[int, tuple[int, ...], tuple[Size, ...]]  # type, shape and contents
Recipe: TypeAlias = tuple[Node, list[Key | None] | None]  # a node, and its operands if they are all dims
RECIPES_KEPT = 3
_ARITHMETIC = (
    VIEWS
    | REDUCTIONS
    | frozenset(
        """Shape Size Gather Slice Concat Split Transpose Expand Tile Cast CastLike Identity
        Add Sub Mul Div Mod Neg Abs Relu Min Max Clip Where Range""".split()
    )
)


def key_of(value: Value) -> Key:
    """Of a value whose contents are known."""
    return cast("Key", value.facts[:3])


def computes_dims(node: Node) -> bool:
    """Whether the results are scalars or vectors whose elements are all known in terms of dims."""
    for value in node.outputs:
        dtype, shape, contents = value.facts[:3]
        if contents is None or dtype not in (INT64, INT32) or len(shape) > 1 or None in contents:  # type: ignore[arg-type]
            return False
    return node.op in _ARITHMETIC


class Recipes:
    """The nodes that placeholders replaced, by what they computed."""

    def __init__(self) -> None:
        self.revived: set[Node] = set()
        self.replaced_by: dict[Node, str] = {}  # the rule or the step
        self._nodes: dict[tuple[Graph, Key], dict[Any, Recipe]] = {}

    def note(self, node: Node, graph: Graph, name: str) -> None:
        self.replaced_by[node] = name
        known = self._nodes.setdefault((graph, key_of(node.out)), {})
        if len(known) < RECIPES_KEPT and len(node.outputs) == 1:
            sources = [value for value in node.inputs if value is not None and value.facts.ints is None]
            is_arithmetic = all(v.node and (v.node.op == DIMS or computes_dims(v.node)) for v in sources)
            operands = [value and key_of(value) for value in node.inputs] if is_arithmetic else None
            known.setdefault((node.operator, *(operands or ())), (node, operands))

    def of(self, key: Key, graph: Graph | None) -> Iterator[Recipe]:
        while graph is not None:
            yield from self._nodes.get((graph, key), {}).values()
            graph = graph.outer


class Checkpoint:
    """The nodes as they stand, to be written after all if lifting and planning gain nothing."""

    def __init__(self, model: Model) -> None:
        self._graphs = {
            graph: [(node, node.inputs[:]) for node in (*graph.nodes, graph.exit) if node.graph is not None]
            for graph in graphs(model.graph)
        }
        self.node_count = sum(map(len, self._graphs.values())) - len(self._graphs)

    def restore(self) -> None:
        """Leaves the lists of uses stale, so the model can then only be written."""
        for graph, entries in self._graphs.items():
            graph.nodes = [node for node, _ in entries[:-1]]
            for node, inputs in entries:
                node.graph, node.inputs = graph, inputs
