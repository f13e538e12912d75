"""Cuts out the part of a model that lies between some of its values."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from onnx import GraphProto, ModelProto, ValueInfoProto, helper

from ..engine import Settings
from ..engine.run import track
from ..errors import OptionError, suggest
from ..graph.bundle import Bundle
from ..graph.model import Model
from ..graph.protos import names_read, nested
from ..graph.reader import read_model
from ..graph.types import TypeWriter
from ..tracker.assumptions import METADATA_KEY, assumed_knowledge, recorded_assumptions
from .indexing import Item, indexing_steps, parse_index, spelled


def cut(bundle: Bundle, inputs: Sequence[str], outputs: Sequence[str], settings: Settings) -> None:
    """Edit the bundle's proto. Old inputs that are still needed follow the new ones, and the others go."""
    if bundle.proto.training_info:
        raise OptionError("A model with training information cannot be cut.")
    graph = bundle.proto.graph
    known = {part.name for part in (*graph.input, *graph.initializer)}
    known.update(name for node in graph.node for name in node.output if name)
    parts = _parts(outputs, known)
    outputs = list(parts)
    for name in (*inputs, *outputs):
        if name not in known:
            raise OptionError(f"The main graph has no value {name!r}. {suggest(name, known)}")
    new_inputs = _describe_inputs(bundle, inputs, settings) if inputs else []
    if outputs:
        _assign(graph.output, [_describe_output(graph, name) for name in outputs])
    for node in graph.node:  # a node may still be needed for its other results
        for index, name in enumerate(node.output):
            if name in inputs:
                node.output[index] = _unused_name(name, known)
    needed = _keep_needed_nodes(graph)
    kept = needed - set(inputs)
    _assign(graph.input, [*new_inputs, *(info for info in graph.input if info.name in kept)])
    _keep(graph.initializer, lambda tensor: tensor.name in kept)
    _keep(graph.sparse_initializer, lambda tensor: tensor.values.name in kept)
    _keep(graph.quantization_annotation, lambda note: note.tensor_name in needed)
    _keep(graph.value_info, lambda info: info.name not in (*inputs, *outputs))
    _forget_assumptions_on_lost_dims(bundle)
    if indexed := {name: items for name, items in parts.items() if items}:
        model = _tracked(bundle, settings)
        for name, items in indexed.items():
            _index_output(bundle.proto, name, items, model)


def require_output_types(model: ModelProto) -> None:
    """Raises OptionError if tracking has not found the type of a new output."""
    for info in model.graph.output:
        if info.type.WhichOneof("value") is None:
            raise _unknown_type(info.name)


def _unknown_type(name: str) -> OptionError:
    return OptionError(f"The type of {name!r} is neither stored nor derivable. Cut at another value.")


def _parts(outputs: Sequence[str], known: Collection[str]) -> dict[str, list[Item]]:
    """The index into each output, which is empty for a whole one. A value's own name may have brackets."""
    parts: dict[str, list[Item]] = {}
    for text in outputs:
        name, items = (text not in known and parse_index(text)) or (text, [])
        if parts.setdefault(name, items) != items:
            raise OptionError(f"Only one part of {name!r} can be an output, since it takes that name.")
    return parts


def _index_output(proto: ModelProto, name: str, items: list[Item], model: Model) -> None:
    """The part takes the output's name, and the whole gets a new one."""
    graph, facts = proto.graph, model.graph.names[name].facts
    if any(info.name == name for info in graph.input):
        raise OptionError(f"A part of the input {name!r} cannot be an output, since it would take that name.")
    if facts.kind != "tensor" or facts.shape is None or not facts.dtype:
        raise OptionError(
            f"{name!r} cannot be indexed: it is not known to be a tensor of some type and rank."
        )
    steps = indexing_steps(name, items, facts.shape, model.opset)
    info = next(info for info in graph.output if info.name == name)
    whole = _rename(graph, name)
    graph.value_info.append(info)
    names = [whole, *(f"{whole}_part{index}" for index in range(1, len(steps))), name]
    for step, source, result in zip(steps, names, names[1:]):
        graph.node.extend(spelled(step, source, result, model.opset))
    rank = len(facts.shape) + items.count(None) - sum(isinstance(item, int) for item in items)
    info.name = name
    info.type.CopyFrom(helper.make_tensor_type_proto(facts.dtype, [None] * rank))
    if not any(entry.domain in ("", "ai.onnx") for entry in proto.opset_import):
        proto.opset_import.add(version=model.opset)


def _rename(graph: GraphProto, old: str) -> str:
    """Give a value a new name, with which no other name begins."""
    bodies = [body for body in nested(graph) if isinstance(body, GraphProto)]
    parts = [part for b in bodies for part in (*b.input, *b.output, *b.value_info, *b.initializer)]
    lists = [names for body in bodies for node in body.node for names in (node.input, node.output)]
    taken = {part.name for part in parts}.union(*lists)
    new = f"{old}_whole"
    while any(name.startswith(new) for name in taken):
        new += "_"
    for part in parts:
        if part.name == old:
            part.name = new
    for names in lists:
        names[:] = [new if name == old else name for name in names]
    return new


def _tracked(bundle: Bundle, settings: Settings) -> Model:
    model = read_model(bundle)
    track(model, Settings(inferences=settings.inferences, assume=recorded_assumptions(bundle.proto)))
    return model


def _describe_inputs(bundle: Bundle, names: Iterable[str], settings: Settings) -> list[ValueInfoProto]:
    model = _tracked(bundle, settings)
    types = TypeWriter(model.graph)
    old = {info.name: info for info in bundle.proto.graph.input}

    def describe(name: str) -> ValueInfoProto:
        if (derived := types.type_of(model.graph.names[name].facts)) is None:
            raise _unknown_type(name)
        return ValueInfoProto(name=name, type=derived)

    return [old.get(name) or describe(name) for name in names]


def _describe_output(graph: GraphProto, name: str) -> ValueInfoProto:
    """A new output has at most its stored type and rank. The optimizer derives the rest."""
    for info in (*graph.output, *graph.input):
        if info.name == name:
            return info
    info = next((info for info in graph.value_info if info.name == name), ValueInfoProto(name=name))
    for dim in info.type.tensor_type.shape.dim:
        dim.Clear()
    return info


def _unused_name(name: str, known: Collection[str]) -> str:
    while name in known:
        name += "_unused"
    return name


def _keep_needed_nodes(graph: GraphProto) -> set[str]:
    """The names that the outputs depend on."""
    producers = {name: node for node in graph.node for name in node.output if name}
    needed: set[str] = set()
    pending = [info.name for info in graph.output]
    while pending:
        if (name := pending.pop()) in needed or not name:
            continue
        needed.add(name)
        if (node := producers.get(name)) is not None:
            pending += names_read(node)
    _keep(graph.node, lambda node: not needed.isdisjoint(node.output))
    return needed


def _forget_assumptions_on_lost_dims(bundle: Bundle) -> None:
    if not (recorded := recorded_assumptions(bundle.proto)):
        return
    model = read_model(bundle)

    def is_sayable(statement: str) -> bool:
        try:
            assumed_knowledge(model, {}, [statement])
        except OptionError:
            return False
        return True

    _keep(bundle.proto.metadata_props, lambda entry: entry.key != METADATA_KEY)
    if statements := list(filter(is_sayable, recorded)):
        bundle.proto.metadata_props.add(key=METADATA_KEY, value=json.dumps(statements))


def _keep(field: Any, is_kept: Callable[[Any], bool]) -> None:
    _assign(field, list(filter(is_kept, field)))


def _assign(field: Any, items: list[Any]) -> None:
    del field[:]
    field.extend(items)
