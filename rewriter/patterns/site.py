"""Where in the model a rule is being tried: what is in scope there, and which dims can be had."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator
from contextvars import ContextVar

from ..dims import Dim, Kind, Size
from ..graph.facts import INT64, Facts, Shape
from ..graph.model import Model
from ..graph.nodes import Declined, Graph, Node, Value
from ..operators import DIMS, Operator
from ..tracker import Tracker

DRAFT = -1  # the stamp of a node that a rule has described and the engine has not committed


class Scope:
    """What the sweeps have seen of one graph. Entries may be dead or lie ahead, so each is checked on use."""

    def __init__(self, graph: Graph, outer: Scope | None) -> None:
        self.graph = graph
        self.outer = outer
        self.nodes: dict[Hashable, Node] = {}  # by operator and operands
        self.integers: dict[Hashable, Value] = {}  # by type, shape and contents
        self.holders: dict[Dim, deque[tuple[Value, int]]] = {}  # of the dims that arithmetic cannot give
        self.opaque_axes: dict[Shape, list[int]] = {}

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.outer


class Site:
    def __init__(self, model: Model, tracker: Tracker) -> None:
        self.model = model
        self.tracker = tracker
        self.scope = Scope(model.graph, None)
        self.sweep = 0
        self.open_graphs = {model.graph}
        self._input_dims = {size for facts in tracker.declared.values() for size in facts.shape or ()}
        self._operators: dict[Hashable, Operator] = {}

    def is_available(self, value: Value) -> bool:
        """Whether the value is computed ahead of the current node."""
        node = value.node
        return node is None or (node.stamp == self.sweep and node.graph in self.open_graphs)

    def note_holder(self, value: Value) -> None:
        """Remember a value as a place to read those of its dims that arithmetic cannot give."""
        shape, scope = value.facts.shape, self.scope
        if not shape:
            return
        if (axes := scope.opaque_axes.get(shape)) is None:
            axes = scope.opaque_axes[shape] = [
                i for i, size in enumerate(shape) if not self._is_computable(size)
            ]
        for axis in axes:
            scope.holders.setdefault(shape[axis], deque()).append((value, axis))  # type: ignore[arg-type]

    def integers(self, dtype: int, shape: tuple[int, ...], contents: tuple[Size, ...]) -> Value:
        """A value with these contents. The engine plans its computation once all rules are done."""
        if all(isinstance(size, int) for size in contents):
            return self.model.constants.integers(contents, shape, dtype)  # type: ignore[arg-type]
        key = (dtype, shape, contents)
        for scope in self.scope.chain():
            if (value := scope.integers.get(key)) is not None and self.is_available(value):
                return value
        anchors: dict[Dim, tuple[Value, int]] = {}
        for size in contents:
            self._anchor(size, anchors)
        places = tuple((dim, axis) for dim, (_, axis) in anchors.items())
        if (operator := self._operators.get((key, places))) is None:
            attributes = {"dtype": dtype, "shape": shape, "contents": contents, "anchors": places}
            operator = self._operators[key, places] = Operator(DIMS, 1, None, attributes)
            operator.is_pure = True
        # The values that dims are read from are operands, which keeps them alive and ahead.
        node = Node(operator, [value for value, _ in anchors.values()])
        node.stamp, node.outputs = DRAFT, [Value(None, node, Facts(dtype, shape, contents))]
        return node.out

    def _anchor(self, size: Size, anchors: dict[Dim, tuple[Value, int]]) -> None:
        if isinstance(size, int) or self._is_computable(size):
            return
        if (holder := self._holder(size)) is not None:
            anchors[size] = holder
        elif size.kind is Kind.POLYNOMIAL or self.has_operator_for(size):
            for part in size.args or size.atoms:
                self._anchor(part, anchors)
        else:
            raise Declined(f"no earlier value has the dim {size}")

    def _holder(self, dim: Dim) -> tuple[Value, int] | None:
        for scope in reversed(list(self.scope.chain())):
            holders = scope.holders.get(dim)
            while holders and (node := holders[0][0].node) is not None and node.graph is None:
                holders.popleft()
            if holders and self.is_available(holders[0][0]):
                return holders[0]
        return None

    def _is_computable(self, size: Size) -> bool:
        """Whether arithmetic on the inputs' dims gives this dim."""
        if isinstance(size, int) or size in self._input_dims:
            return True
        is_arithmetic = size.kind is Kind.POLYNOMIAL or self.has_operator_for(size)
        return is_arithmetic and not size.is_inner and all(map(self._is_computable, size.args or size.atoms))

    def has_operator_for(self, atom: Dim) -> bool:
        """Whether one node computes the atom from its arguments."""
        if atom.kind is Kind.FLOOR:  # Div truncates
            return atom.args[0] >= 0 and atom.args[1] > 0
        return atom.kind in (Kind.MIN, Kind.MAX) and self.model.admits(atom.kind.value, dtype=INT64)


ACTIVE_SITE: ContextVar[Site] = ContextVar("site")
