"""Decides which parts of a graph stay float32."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import TensorProto

from ..graph.facts import INTEGER_RANGES
from ..graph.model import Model
from ..graph.nodes import Node, Value
from .hazards import (
    LAYERS,
    POSITIONS,
    TOO_LARGE,
    Hazard,
    Hazards,
    is_layer,
    is_mask,
    is_matrix,
    own_hazard,
    passed_on,
)
from .parts import READS_ANY_TYPE, Part, Slot, element_type, is_single, parts_of
from .plan import KEPT, SENSITIVE, Plan, key

MEASURED = "a value overflows on the feeds"
EXACT = "it leads to a size, an index, a coordinate or an angle"
DELICATE = "it leads to a logarithm or a divisor, which must not vanish"
MAX_ISLAND = 3  # so few nodes between float32 ones are not worth their Casts
# The operands in which a small relative error makes a large one in the result.
_EXACT_OPERANDS = {
    **dict.fromkeys("Ceil Cos Floor Round Sin Tan AffineGrid NonMaxSuppression".split(), (0,)),
    **dict.fromkeys(("GridSample", "MaxRoiPool", "RoiAlign", "Upsample"), (1,)),
    **dict.fromkeys(("Mod", "OneHot"), (0, 1)),
    "Range": (0, 1, 2),
    "Resize": (1, 2),
}
_DELICATE_OPERANDS = {"Div": 1, "Log": 0, "Reciprocal": 0}


class Regions:
    def __init__(self, model: Model, plan: Plan) -> None:
        self.model = model
        self.plan = plan
        self.parts = list(parts_of(model.graph))
        for part in self.parts:
            if part.node.op == "Resize":  # which would take its region of interest in float16
                part.slots = part.slots[:1]
        self.makers = {value: part for part in self.parts for value in part.results}
        self.readers = {slot: part for part in self.parts for slot in part.slots}
        for part in self.parts:
            if (why := self._given_reason(part)) is not None:
                part.widen(why)
        self._follow_hazards()
        self._follow_needs()
        self._complete_norms()
        self._drop_islands()
        self._join_containers()

    def _given_reason(self, part: Part) -> str | None:
        node = part.node
        if key(node) in self.plan.kept:
            return KEPT
        if self.plan.widened[key(node)]:
            return SENSITIVE
        neighbours = [value.op for value in part.operands] + [u.op for v in part.results for u, _ in v.uses]
        if "uantizeLinear" in node.op or (
            not node.subgraphs and any("uantizeLinear" in (name or "") for name in neighbours)
        ):
            return "it is quantized already"  # runtimes fuse these, if they are float32
        return self._target_reason(node) if self.model.target.has_gaps else None

    def _target_reason(self, node: Node) -> str | None:
        if self.model.objection(node):
            is_composite = node.op.endswith(("Attention", "Normalization", "LogSumExp", "Softplus", "Mish"))
            return "it will be spelled with squares or exponentials" if is_composite else None
        values = filter(None, (*node.inputs, *node.outputs))
        halves = [TensorProto.FLOAT16 if is_single(x) else x.dtype for x in values]
        return "the target lacks it in float16" if self.model.target.gap(node.op, (), halves) else None

    def _follow_hazards(self) -> None:
        """Widen all that makes or reads a value which float16 cannot hold."""
        inspector = Hazards()
        found = {x: TOO_LARGE for x in self.model.graph.inputs if is_single(x) and is_mask(x)}
        has_loops = any(part.node.subgraphs for part in self.parts)
        while True:
            count = len(found)
            for part in self.parts:
                if (hazard := self._hazard(part, found, inspector)) is not None:
                    found.update((value, hazard) for value in part.results if value not in found)
            if len(found) == count or not has_loops:
                break

    def _hazard(self, part: Part, found: dict[Value, Hazard], inspector: Hazards) -> Hazard | None:
        """Widens the part if it has to be, and returns what holds for its results."""
        node = part.node
        operands = part.operands if node.subgraphs else node.inputs
        hazards = {index: found[x] for index, x in enumerate(operands) if x in found}
        fixed = {index for index, x in enumerate(operands) if is_single(x) and x.is_constant}
        if node.op == "Resize":
            hazards, fixed = {0: hazards[0]} if 0 in hazards else {}, fixed & {0}
        if unfit := inspector.of_constants(node, [operands[index] for index in sorted(fixed)]):
            hazards |= dict.fromkeys(fixed or [0], unfit)
        is_counter = len(part.results) > 1 and node.subgraphs and part.results[0].facts.size == 1
        own = POSITIONS if is_counter else None if node.subgraphs else own_hazard(node)
        if any(value.name in self.plan.overflowing for value in (*part.operands, *part.results)):
            why: str | None = MEASURED
        else:
            why = next((hazard.why for hazard in (*hazards.values(), own) if hazard), None)
        if why is not None and not part.is_wide:
            part.widen(why)
            part.has_half_weights = is_layer(node) and not unfit
        passed = passed_on(node, hazards) if hazards else None
        return own if passed is None or (own and passed.is_factor) else passed

    def _follow_needs(self) -> None:
        """Widen the way back from operands that need all their digits, as far as the last layer."""
        exact: list[Value] = []
        delicate: list[Value] = []
        for node in self.model.graph.walk():
            is_truncation = node.op == "Cast" and node.out.dtype in INTEGER_RANGES.keys() - {TensorProto.BOOL}
            for index in (0,) if is_truncation else _EXACT_OPERANDS.get(node.op, ()):
                exact += self._needed(node, index, EXACT)
            if node.op in _DELICATE_OPERANDS:
                delicate += self._needed(node, _DELICATE_OPERANDS[node.op], DELICATE)
        for pending, why in ((exact, EXACT), (delicate, DELICATE)):
            seen: set[Part] = set()
            while pending:
                value = pending.pop()
                part = self.makers.get(value)
                if part is None or part in seen or _ends_need(part.node):
                    continue
                seen.add(part)
                part.widen(why)
                # What others read too is ordinary data.
                pending += [x for x in part.operands if why is EXACT or not x.is_shared]

    def _needed(self, node: Node, index: int, why: str) -> list[Value]:
        value = node.operand(index)
        if value is None or not is_single(value) or (value.is_constant and why is DELICATE):
            return []
        if (part := self.readers.get((node, index))) is not None:
            part.widen(why)
        return [value]

    def _complete_norms(self) -> None:
        """Widen the centring ahead of float32 squares, and the gain and shift behind a float32 result.

        That takes no more Casts, and a rounded mean or gain would err alike in many elements.
        """
        for part in self.parts:
            node, data = part.node, [x for x in part.operands if not x.is_constant]
            makers = [self.makers[x] for x in data if x in self.makers]
            if node.op == "Sub" and node.inputs[1].op == "ReduceMean":
                if any(map(self._is_wide_slot, node.out.uses)):
                    for each in (part, *makers[-1:]):
                        each.widen("")
            elif node.op in ("Add", "Mul") and not any(map(is_matrix, part.operands)):
                if len(data) == len(makers) == 1 and makers[0].is_wide and not data[0].is_shared:
                    part.widen("")

    def _neighbours(self, part: Part) -> Iterator[tuple[Value, Part | None]]:
        """None for what is in no part: an input, an output, or an operand of one fixed type."""
        for value in part.operands:
            if not value.is_constant:
                yield value, self.makers.get(value)
        for value in part.results:
            for slot in value.uses:
                if slot[0].op not in READS_ANY_TYPE:
                    yield value, self.readers.get(slot)

    def _drop_islands(self) -> None:
        seen: set[Part] = set()
        for start in self.parts:
            if start.is_wide or start in seen:
                continue
            island, touches_wide = [start], False
            seen.add(start)
            for part in island:
                for _, other in self._neighbours(part):
                    if other is not None and other.is_wide:
                        touches_wide = True
                    elif other is not None and other not in seen:
                        seen.add(other)
                        island.append(other)
            if touches_wide and len(island) <= MAX_ISLAND and not any(map(_is_heavy, island)):
                for part in island:
                    part.widen("")

    def _join_containers(self) -> None:
        """No Cast takes a sequence or an optional, so all that touches one has to agree."""
        narrow_io, main = self.plan.narrow_io, self.model.graph

        def is_fixed(value: Value, other: Part | None) -> bool:
            if other is not None:
                return other.is_wide
            outsiders = [slot[0] for slot in value.uses if slot not in self.readers]
            is_made_here = value in self.makers or (narrow_io and value in main.inputs)
            return not is_made_here or any(not narrow_io or node is not main.exit for node in outsiders)

        holders = [p for p in self.parts if any(x.facts.element for x in (*p.operands, *p.results))]
        while changed := [
            part
            for part in holders
            if not part.is_wide
            and any(
                is_fixed(value, other) or any(map(self._is_wide_slot, value.uses))
                for value, other in self._neighbours(part)
                if value.facts.element
            )
        ]:
            for part in changed:
                part.widen("its sequence has to be float32")

    def _is_wide_slot(self, slot: Slot) -> bool:
        return slot in self.readers and self.readers[slot].is_wide


def is_narrowed_already(model: Model) -> bool:
    """Whether most layers compute in float16. Whoever did that had a reason for the rest."""
    types = [element_type(node.out.facts) for node in model.graph.walk() if is_layer(node)]
    return 2 * types.count(TensorProto.FLOAT16) > len(types)


def _ends_need(node: Node) -> bool:
    """Products are too costly to widen, but for those with a few constant numbers."""
    return node.op in LAYERS and (is_layer(node) or not any(x and x.is_constant for x in node.inputs))


def _is_heavy(part: Part) -> bool:
    has_weights = any(x.tensor is not None and x.tensor.size > 1 for x in part.operands)
    return has_weights or part.node.op in LAYERS or part.node.op.endswith("Attention")
