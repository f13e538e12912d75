"""Turns the parts that may be float16 into float16, with Casts at the borders."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, ValueInfoProto

from ..graph.facts import FLOAT, Facts
from ..graph.nodes import Graph, Node, Value
from ..graph.tensors import ArrayTensor, LazyTensor
from ..patterns.builder import EAGER_BYTES, op
from .hazards import is_matrix
from .parts import READS_ANY_TYPE, TYPED_BY_ATTRIBUTE, is_single
from .plan import Outcome, Plan, key
from .regions import Regions, is_narrowed_already
from .rounding import round_kernel_to_half, round_to_half
from .splicing import Splicer, name_of

HALF = TensorProto.FLOAT16


def halve(splicer: Splicer, plan: Plan) -> Outcome:
    regions, outcome = Regions(splicer.model, plan), Outcome()
    is_done = is_narrowed_already(splicer.model)
    for part in regions.parts:
        if is_done:
            part.why_wide, part.has_half_weights = "", False
        elif part.why_wide:
            outcome.left_wide[part.node.label] = part.why_wide
        elif not part.is_wide:
            outcome.narrowed.append(key(part.node))
    outcome.narrowed = list(dict.fromkeys(outcome.narrowed))
    _Halver(splicer, regions).apply()
    return outcome


class _Halver:
    def __init__(self, splicer: Splicer, regions: Regions) -> None:
        self.splicer = splicer
        self.regions = regions
        self.model = splicer.model
        self.wanted: dict[tuple[Node, int], int] = {}  # the type of each operand that was float32
        self.casts: dict[tuple[Value, Graph | None], Value] = {}
        self.halved = functools.cache(self._halved)
        self.owners: list[Node] = []  # of the subgraphs that are being visited

    def apply(self) -> None:
        main, narrow_io = self.model.graph, self.regions.plan.narrow_io
        self._note_operands(main)
        for part in self.regions.parts:
            if not part.is_wide:
                self.wanted.update(dict.fromkeys(part.slots, HALF))
                for value in part.results:
                    _retype(value)
                if part.node.op in TYPED_BY_ATTRIBUTE:
                    self._retype_attribute(part.node)
        if narrow_io:
            self._narrow_interface(main)
        self._visit(main)

    def _note_operands(self, graph: Graph) -> None:
        for node in (*graph.nodes, graph.exit):
            for subgraph in node.subgraphs.values():
                self._note_operands(subgraph)
            listed = () if node.op in READS_ANY_TYPE else node.inputs
            self.wanted.update(((node, index), FLOAT) for index, x in enumerate(listed) if is_single(x))

    def _narrow_interface(self, main: Graph) -> None:
        for value in main.inputs:
            is_castable = value.facts.element is None or all(self.wanted.get(s) == HALF for s in value.uses)
            if is_single(value) and value not in main.opaque and is_castable:
                _retype(value)
        for index, value in enumerate(main.outputs):
            is_castable = value.facts.element is None or not is_single(value)
            # An input that is an output too has one name, and so one type.
            is_fixed = value in main.opaque and value.name == main.declared_outputs[index].name
            if (main.exit, index) in self.wanted and is_castable and not is_fixed:
                self.wanted[main.exit, index] = HALF

    def _retype_attribute(self, node: Node) -> None:
        attributes: dict[str, Any] = dict(node.operator.given)
        if node.op == "ConstantOfShape":
            fill = attributes["value"].array() if "value" in attributes else np.zeros(1)
            attributes["value"] = ArrayTensor(fill.astype(np.float16))
        else:
            attributes["to" if node.op == "Cast" else "dtype"] = HALF
        node.name, node.proto, node.operator = name_of(node), None, self.model.operator(node.op, attributes)

    def _visit(self, graph: Graph) -> None:
        for node in (*graph.nodes, graph.exit):
            if node.graph is None:
                continue
            for index in range(len(node.inputs)):
                if (dtype := self.wanted.get((node, index))) is not None:
                    self._convert(node, index, dtype)
            self.owners.append(node)
            for subgraph in node.subgraphs.values():
                self._visit(subgraph)
            self.owners.pop()
            if node.op == "Cast" and node.inputs[0].dtype == node.out.dtype != 0:
                self.splicer.editor.replace([(node.out, node.inputs[0])])
        for index, info in enumerate(graph.declared_outputs):
            if self.wanted.get((graph.exit, index)) == HALF:
                graph.declared_outputs[index] = _retyped_info(info)

    def _convert(self, node: Node, index: int, dtype: int) -> None:
        value = new = node.inputs[index]
        part = self.regions.readers.get((node, index))
        if value.is_constant and (dtype == HALF or (part and part.has_half_weights and is_matrix(value))):
            new = self.halved(value)
        if new.dtype != dtype and new.facts.element is None:
            new = self._cast(new, dtype, node)
        if new is not value:
            self.splicer.editor.set_operand(node, index, new)

    def _cast(self, value: Value, dtype: int, user: Node) -> Value:
        """One Cast serves all later users. It stands inside a branch, but ahead of a loop."""
        places = [*self.owners, user]
        for place in places:
            if (cast := self.casts.get((value, place.graph))) is not None:
                return cast
        while len(places) > 1 and not _is_defined_in(value, places[-1]):
            places.pop()
            user = places[-1] if places[-1].op != "If" else user
        with self.splicer.inside(user):
            cast = self.casts[value, user.graph] = op.Cast(value, to=dtype)
        cast.name = value.name and f"{value.name}_{'float16' if dtype == HALF else 'float32'}"
        self.splicer.put_ahead(user, cast)
        return cast

    def _halved(self, constant: Value) -> Value:
        source = constant.tensor
        assert source is not None

        is_kernel = all(user.op == "Conv" and index == 1 for user, index in constant.uses)

        def compute() -> np.ndarray:
            return (round_kernel_to_half if is_kernel else round_to_half)(source.array())

        is_lazy = source.nbytes > EAGER_BYTES
        tensor = LazyTensor(HALF, source.shape, compute) if is_lazy else ArrayTensor(compute())
        return self.model.constants.add(tensor, constant.name)


def _is_defined_in(value: Value, user: Node) -> bool:
    assert user.graph is not None
    if value.node is not None:
        return value.node.graph is user.graph
    return value in user.graph.inputs or value in user.graph.opaque


def _retype(value: Value) -> None:
    value.update(_half_facts(value.facts))
    value.declared = value.declared and _retyped_info(value.declared)


def _half_facts(facts: Facts) -> Facts:
    if facts.element is None:
        return Facts(HALF, facts.shape)
    return Facts(kind=facts.kind, element=_half_facts(facts.element))


def _retyped_info(info: ValueInfoProto) -> ValueInfoProto:
    copy = ValueInfoProto()
    copy.CopyFrom(info)
    inner: TypeProto = copy.type
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type"):
        inner = getattr(inner, kind).elem_type
    if kind == "tensor_type":
        inner.tensor_type.elem_type = HALF
    return copy
