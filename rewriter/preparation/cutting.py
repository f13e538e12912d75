"""Cuts out the part of a model that lies between some of its values."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from onnx import GraphProto, ModelProto, ValueInfoProto

from ..engine import Settings
from ..engine.run import track
from ..errors import OptionError, suggest
from ..graph.bundle import Bundle
from ..graph.protos import nested, subgraphs
from ..graph.reader import read_model
from ..graph.types import TypeWriter
from ..tracker.assumptions import METADATA_KEY, assumed_knowledge, recorded_assumptions


def cut(bundle: Bundle, inputs: Sequence[str], outputs: Sequence[str], settings: Settings) -> None:
    """Edit the bundle's proto. Old inputs that are still needed follow the new ones, and the others go."""
    if bundle.proto.training_info:
        raise OptionError("A model with training information cannot be cut.")
    graph = bundle.proto.graph
    known = {part.name for part in (*graph.input, *graph.initializer)}
    known.update(name for node in graph.node for name in node.output if name)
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


def require_output_types(model: ModelProto) -> None:
    """Raises OptionError if tracking has not found the type of a new output."""
    for info in model.graph.output:
        if info.type.WhichOneof("value") is None:
            raise _unknown_type(info.name)


def _unknown_type(name: str) -> OptionError:
    return OptionError(f"The type of {name!r} is neither stored nor derivable. Cut at another value.")


def _describe_inputs(bundle: Bundle, names: Iterable[str], settings: Settings) -> list[ValueInfoProto]:
    model = read_model(bundle)
    track(model, Settings(inferences=settings.inferences, assume=recorded_assumptions(bundle.proto)))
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
            pending += node.input
            for body in nested(*subgraphs(node)):
                pending += [read for inner in body.node for read in inner.input]
                pending += [info.name for info in body.output if isinstance(info, ValueInfoProto)]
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
