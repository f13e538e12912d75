"""Plans the shape arithmetic, once all rules are done.

While rules run, integers that are known as expressions of dims are placeholders without real operands. Here each
one that is still needed gets nodes, just ahead of its first user: as few as can be found, counting what is already
computed as free. The way in which the original model computed it is one of the candidates, and wins ties.
"""

from __future__ import annotations

import math
from collections import ChainMap, Counter
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from ..dims import Dim, Kind, Size, divide_exactly, product
from ..graph.facts import INT64, Facts
from ..graph.nodes import Graph, Node, Value
from ..operators import DIMS, Operator
from ..patterns.site import Site
from .editor import Editor
from .lifting import RECIPES_KEPT, Key, Recipes, key_of

RECIPE_DEPTH = 4
MAX_RUN = 8
# A second user can keep a runtime from fusing a value's producer with its consumer.
UNSHARED_HOLDER_COST = 1.5
LOWERING_COST = 100  # of a node that the target lacks, which is the last resort


@dataclass(eq=False)
class Plan:
    """A node that would give `key`."""

    key: Key
    operator: Operator
    operands: list[Plan | Value | None]
    source: Node | None = None
    extra_cost: float = 0
    needs: dict[Key, Plan] = field(init=False)  # the nodes ahead of this one, by what they give

    def __post_init__(self) -> None:
        self.needs = {}
        for operand in self.operands:
            if isinstance(operand, Plan):
                self.needs |= {**operand.needs, operand.key: operand}

    @property
    def cost(self) -> float:
        return sum(1 + part.extra_cost for part in (self, *self.needs.values()))


def plan_shape_arithmetic(site: Site, editor: Editor, recipes: Recipes) -> Counter[str]:
    """Returns how many nodes came back, by the rule that had replaced them."""
    if not (placeholders := [node for node in site.model.graph.walk() if node.op == DIMS]):
        return Counter()
    planner = _Planner(site.model.graph, None, site, editor, recipes)
    for value, facts in site.tracker.declared.items():
        planner.note_shape(value, facts.shape, is_cheap=True)
    planner.run()
    editor.remove_dead(placeholders)  # only now, since a plan may read what only a placeholder kept alive
    return Counter(recipes.replaced_by[node] for node in recipes.revived)


class _Planner:
    """Plans one graph, and can use all that the outer graphs have computed so far."""

    def __init__(
        self, graph: Graph, outer: _Planner | None, site: Site, editor: Editor, recipes: Recipes
    ) -> None:
        self.graph, self.outer, self.site, self.editor, self.recipes = graph, outer, site, editor, recipes
        self.model = site.model
        self.computed: MutableMapping[Key, Value] = ChainMap({}, outer.computed) if outer else {}
        # Where a run of dims stands in a value's shape: the value, its shape, the first axis, the cost of asking.
        self.holders: MutableMapping[tuple[Size, ...], tuple[Value, tuple[Size, ...], int, float]] = (
            ChainMap({}, outer.holders) if outer else {}
        )
        self.vectors: MutableMapping[Size, tuple[Key, ...]] = ChainMap({}, outer.vectors) if outer else {}
        self.shifts: MutableMapping[Any, Dim] = (
            ChainMap({}, outer.shifts) if outer else {}
        )  # computed, by terms
        self._noted: set[Any] = set()
        self._best: dict[Key, Plan | None] = {}

    def run(self) -> None:
        graph = self.graph
        nodes, graph.nodes = graph.nodes, []
        for value in graph.inputs:
            self.note_shape(value, value.facts.shape, is_cheap=True)
        for node in (*nodes, graph.exit):
            if node.graph is None or node.op == DIMS:
                continue
            for value in node.inputs:
                if value is not None and value.op == DIMS:
                    self._owner(value)._fulfil(value)
            for subgraph in node.subgraphs.values():
                with subgraph.knowledge.active():
                    _Planner(subgraph, self, self.site, self.editor, self.recipes).run()
            for value in node.outputs:
                if value.name != "":
                    self.note_shape(value, value.facts.shape, value.is_shared)
            if node is not graph.exit:
                graph.nodes.append(node)

    def _owner(self, value: Value) -> _Planner:
        return self if self.outer is None or value.node.graph is self.graph else self.outer._owner(value)  # type: ignore[union-attr]

    def note_shape(self, value: Value, shape: tuple[Size, ...] | None, is_cheap: bool) -> None:
        if not shape or (shape, is_cheap) in self._noted:
            return
        self._noted.add((shape, is_cheap))
        cost = 0 if is_cheap else UNSHARED_HOLDER_COST
        for start in range(len(shape)):
            for end in range(start + 1, min(start + MAX_RUN, len(shape)) + 1):
                known = self.holders.get(run := shape[start:end])
                if known is None or known[3] > cost:
                    self.holders[run] = (value, shape, start, cost)

    def _fulfil(self, placeholder: Value) -> None:
        assert placeholder.node is not None
        for (dim, axis), value in zip(placeholder.node.attrs["anchors"], placeholder.node.inputs):
            if (dim,) not in self.holders or self.holders[dim,][3]:
                self.holders[dim,] = (value, (*value.shape[:axis], dim, *value.shape[axis + 1 :]), axis, 0)
        self._best = {}
        with self.graph.knowledge.active():
            plan = self._plan(key_of(placeholder), 0)
        assert plan is not None, f"no way to compute {placeholder}"
        self.editor.redirect([(placeholder, self._emit(plan))])

    def _emit(self, plan: Plan | Value) -> Value:
        if isinstance(plan, Value):
            return plan
        if (value := self.computed.get(key := plan.key)) is not None:
            return value
        operands = [operand and self._emit(operand) for operand in plan.operands]
        node = Node(plan.operator, operands, plan.source.proto if plan.source else None)
        value = self.computed[key] = Value(None, node, Facts(*key))
        node.outputs = [value]
        namesakes = (old for old, _ in self.recipes.of(key, self.graph) if old.op == node.op)
        if (namesake := plan.source or next(namesakes, None)) is not None:
            self.recipes.revived.add(namesake)
            node.name, value.name = (
                namesake.proto.name if namesake.proto else namesake.name,
                namesake.out.name,
            )
        self.editor.insert(node, self.graph)
        self.graph.nodes.append(node)
        dtype, shape, contents = key
        for size in contents if dtype == INT64 else ():
            if isinstance(size, Dim) and len(shape) == 1 and len(self.vectors.get(size, ())) < RECIPES_KEPT:
                self.vectors[size] = (*self.vectors.get(size, ()), key)
            if isinstance(size, Dim) and len(contents) == 1:
                self.shifts.setdefault((shape, size.terms), size)
        return value

    def _plan(self, key: Key, depth: int) -> Plan | Value | None:
        dtype, shape, contents = key
        if all(isinstance(size, int) for size in contents):
            return self.model.constants.integers(contents, shape, dtype)  # type: ignore[arg-type]
        if (value := self.computed.get(key)) is not None:
            return value
        if key in self._best:
            return self._best[key]
        self._best[key] = None  # no plan may need its own result
        best, best_cost = None, math.inf
        for candidate in filter(None, self._candidates(key, depth + 1)):
            # A part may be read from the very vector that is wanted.
            part = candidate.needs.get(key, candidate)
            if self.model.target.has_gaps and not self.model.admits(
                part.operator.key, part.operator.given, key[0]
            ):
                part.extra_cost += LOWERING_COST
            if (cost := part.cost) < best_cost:
                best, best_cost = part, cost
                if cost == 1:
                    break
        if best is None:
            del self._best[key]
        else:
            self._best[key] = best
        return best

    def _applying(self, key: Key, depth: int, op: str, *operands: Key, **attributes: Any) -> Plan | None:
        plans = [self._plan(operand, depth) for operand in operands]
        return None if None in plans else Plan(key, self.model.operator(op, attributes), plans)

    def _candidates(self, key: Key, depth: int) -> Iterator[Plan | None]:
        dtype, shape, contents = key
        for node, operands in self.recipes.of(key, self.graph) if depth <= RECIPE_DEPTH else ():
            if operands is not None:
                plans = [operand and self._plan(operand, depth) for operand in operands]
                if plans.count(None) == operands.count(None):
                    yield Plan(key, node.operator, plans, node)
        if dtype != INT64:
            yield self._applying(key, depth, "Cast", (INT64, shape, contents), to=dtype)
            return
        if len(shape) > 1:
            yield self._applying(key, depth, "Reshape", _vector(*contents), _vector(*shape))
            return
        yield from self._lookups(key, depth)
        if len(contents) > 1:
            yield self._applying(key, depth, "Concat", *self._pieces(contents), axis=0)
            return
        yield from self._arithmetic(key, depth)
        if not shape:
            yield self._applying(key, depth, "Squeeze", _vector(*contents), _vector(0))
        elif (INT64, (), contents) in self.computed:
            yield self._applying(key, depth, "Unsqueeze", (INT64, (), contents), _vector(0))

    def _lookups(self, key: Key, depth: int) -> Iterator[Plan | None]:
        """Read the dims from a value's shape, or pick them from a vector."""
        _, shape, contents = key
        if shape and (holder := self.holders.get(contents)) is not None:
            value, whole, start, cost = holder
            if len(whole) == len(contents) or self.model.admits("Shape", ("start", "end")):
                end = start + len(contents)
                limits = {"start": start or None, "end": None if end == len(whole) else end}
                attributes = {name: limit for name, limit in limits.items() if limit is not None}
                yield Plan(key, self.model.operator("Shape", attributes), [value], extra_cost=cost)
        first = next(size for size in contents if isinstance(size, Dim))
        sources: list[tuple[tuple[Size, ...], Plan | Value]] = [
            (vector[2], self.computed[vector]) for vector in self.vectors.get(first, ())
        ]
        for value, whole, _, cost in filter(None, (self.holders.get(contents), self.holders.get((first,)))):
            if _vector(*whole) != key:
                part = Plan(_vector(*whole), self.model.operator("Shape", {}), [value], extra_cost=cost)
                sources.append((whole, self.computed.get(part.key) or part))
        for whole, source in sources:
            if all(size in whole for size in contents):
                indices = self.model.constants.integers(tuple(map(whole.index, contents)), shape)
                yield Plan(key, self.model.operator("Gather", {}), [source, indices])

    def _pieces(self, contents: tuple[Size, ...]) -> list[Key]:
        """Split a vector into the longest runs that are constant, computed, or part of a shape."""
        pieces, start = [], 0
        while start < len(contents):
            for end in range(len(contents) - (start == 0), start, -1):
                run = contents[start:end]
                is_whole = all(isinstance(size, int) for size in run) or _vector(*run) in self.computed
                if is_whole or len(run) == 1 or self._is_worth_reading(run):
                    pieces.append(_vector(*run))
                    start = end
                    break
        return pieces

    def _is_worth_reading(self, run: tuple[Size, ...]) -> bool:
        is_tight = isinstance(run[0], Dim) and isinstance(run[-1], Dim)
        is_missing = any(isinstance(size, Dim) and _vector(size) not in self.computed for size in run)
        return is_tight and is_missing and run in self.holders and not self.holders[run][3]

    def _arithmetic(self, key: Key, depth: int) -> Iterator[Plan | None]:
        _, shape, (dim,) = key
        assert isinstance(dim, Dim)

        def applying(op: str, *sizes: Size) -> Plan | None:
            return self._applying(key, depth, op, *((INT64, shape, (size,)) for size in sizes))

        if dim.kind is not Kind.POLYNOMIAL:
            if self.site.has_operator_for(dim):
                yield applying("Div" if dim.kind is Kind.FLOOR else dim.kind.value, *dim.args)
            return
        if (near := self.shifts.get((shape, dim.terms))) is not None:
            yield applying("Add", near, dim - near)
        factors: list[Size] = [math.gcd(dim.constant, *(factor for _, factor in dim.terms)), *dim.terms[0][0]]
        for factor in factors:
            if factor != 1 and (quotient := divide_exactly(dim, factor)) is not None:
                yield applying("Mul", quotient, factor)
                return
        last = dim.constant or product(dim.terms[-1][0]) * dim.terms[-1][1]
        if all(factor < 0 for _, factor in dim.terms):
            yield applying("Sub", dim.constant, dim.constant - dim)
        elif isinstance(last, Dim) and dim.terms[-1][1] < 0:
            yield applying("Sub", dim - last, -last)
        elif isinstance(last, Dim) and all(factor < 0 for _, factor in dim.terms[:-1]):
            yield applying("Sub", last, last - dim)
        else:
            yield applying("Add", dim - last, last)


def _vector(*contents: Size) -> Key:
    return INT64, (len(contents),), contents
