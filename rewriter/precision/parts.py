"""Divides a graph's float32 values into parts, each of which has one type: float16 or float32."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..graph.facts import FLOAT, Facts
from ..graph.nodes import Graph, Node, Value

Slot: TypeAlias = tuple[Node, int]  # the place of an operand

TYPED_BY_ATTRIBUTE = frozenset({"Cast", "ConstantOfShape", "SequenceEmpty"})
READS_ANY_TYPE = frozenset({"Cast", "Shape", "Size"})
NO_HALF = "the operator does not take float16"
_CONTAINERS = ("Sequence", "Optional")
# onnx has no schemas for these. Their float operands and their results have one type.
_UNIFORM = frozenset(
    f"com.microsoft::{name}"
    for name in """Attention BiasGelu FastGelu FusedMatMul Gelu GroupQueryAttention MultiHeadAttention
    QuickGelu RotaryEmbedding SkipLayerNormalization SkipSimplifiedLayerNormalization""".split()
) | {"::SimplifiedLayerNormalization", "::LayerNormalization"}


@dataclass(eq=False)
class Part:
    """A node, or one value that passes through an If or a loop. All else stays as it is."""

    node: Node
    slots: list[Slot]
    results: list[Value]
    why_wide: str | None = None  # "" where that is not worth telling
    has_half_weights: bool = False  # although it computes in float32

    @property
    def operands(self) -> list[Value]:
        return [node.inputs[index] for node, index in self.slots]

    @property
    def is_wide(self) -> bool:
        return self.why_wide is not None

    def widen(self, why: str) -> None:
        if self.why_wide is None:
            self.why_wide = why


def element_type(facts: Facts) -> int:
    """Of a tensor, or of the tensors in a sequence or an optional."""
    return facts.dtype if facts.element is None else element_type(facts.element)


def is_single(value: Value | None) -> bool:
    """Whether the value holds float32."""
    return value is not None and element_type(value.facts) == FLOAT


def parts_of(graph: Graph) -> Iterator[Part]:
    """In the order in which they run, but for what a loop carries."""
    for node in graph.nodes:
        if node.graph is None:
            continue
        for subgraph in node.subgraphs.values():
            yield from parts_of(subgraph)
        found = _passages(node) if node.subgraphs else [_whole(node)]
        yield from (part for part in found if part.slots or part.results)


def _whole(node: Node) -> Part:
    listed = (
        () if node.op in READS_ANY_TYPE else node.inputs[:1] if node.operator.as_attributes else node.inputs
    )
    slots = [(node, index) for index, value in enumerate(listed) if is_single(value)]
    part = Part(node, slots, [value for value in node.outputs if is_single(value)])
    schema = node.operator.schema
    if not _are_typed(value for value in (*node.inputs, *node.outputs) if value and value.name != ""):
        part.widen("the type of an operand or a result is unknown")
    elif node.op in _UNIFORM:
        if "Normalization" in node.op:  # the statistics stay float32
            part.results = [value for value in part.results if value not in node.outputs[1:3]]
    elif schema is None or not schema.is_trusted or node.is_faulty:
        part.widen("the operator is unknown")
    else:
        _leave_out_fixed_types(part, schema.source.inputs, schema.source.outputs)
    return part


def _leave_out_fixed_types(part: Part, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    node = part.node
    operands = {slot: _formal(inputs, slot[1]) for slot in part.slots}
    results = {value: _formal(outputs, node.outputs.index(value)) for value in part.results}
    slots = [slot for slot, formal in operands.items() if _takes_half(formal)]
    bound = {operands[slot].type_str for slot in slots}
    is_free = node.op in TYPED_BY_ATTRIBUTE or any(word in node.op for word in _CONTAINERS)
    open_results = [value for value, formal in results.items() if _takes_half(formal)]
    if not (slots or open_results) or node.op == "BitCast" or (node.op == "Optional" and not slots):
        part.widen(NO_HALF)
    elif not is_free and any(results[value].type_str not in bound for value in open_results):
        part.widen("")  # it makes floats of its own, as the random operators do
    else:
        part.slots, part.results = slots, open_results


def _formal(formals: Sequence[Any], index: int) -> Any:
    return formals[min(index, len(formals) - 1)]


def _takes_half(formal: Any) -> bool:
    return any("(float16)" in name for name in formal.types)


def _are_typed(values: Iterable[Value]) -> bool:
    return all(element_type(value.facts) for value in values)


def _passages(node: Node) -> Iterator[Part]:
    for slots, results in _connections(node):
        part = Part(node, slots, results)
        if all(map(is_single, (*part.operands, *results))):
            yield part


def _connections(node: Node) -> Iterator[tuple[list[Slot], list[Value]]]:
    """The operands and outputs that must agree in type with some results and inputs of subgraphs."""
    if node.op == "If":
        for index, result in enumerate(node.outputs):
            yield [(branch.exit, index) for branch in node.subgraphs.values()], [result]
    elif node.op == "Loop" or (node.op == "Scan" and node.operator.opset >= 9):
        body = node.subgraphs["body"]
        first_in, first_out = (2, 1) if node.op == "Loop" else (0, 0)
        carried = len(node.inputs) - first_in - node.attrs.get("num_scan_inputs", 0)
        for index in range(max(len(body.outputs) - first_out, 0)):
            slots, results = [(body.exit, first_out + index)], node.outputs[index : index + 1]
            if index < carried:
                slots.append((node, first_in + index))
                results.append(body.inputs[first_in + index])
            yield slots, results
        for index in range(first_in + carried, len(node.inputs)):
            yield [(node, index)], [body.inputs[index]]
