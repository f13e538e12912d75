"""From a model for one item to a model for a batch."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import ValueInfoProto

from ..engine import Settings
from ..engine.editor import Editor, graphs
from ..engine.run import collector_paused, track
from ..graph.bundle import Bundle
from ..graph.facts import Facts
from ..graph.model import Model
from ..graph.nodes import Graph, Node, Value
from ..graph.reader import read_model
from ..graph.writer import write_model
from ..operators.traits import RANDOM
from .along_lanes import Batched
from .emitter import Emitter
from .following import Follower, refusal
from .interface import for_one_item
from .places import Place, readings


def free_batch(bundle: Bundle, axes: Mapping[str, int | None], settings: Settings) -> Bundle:
    """A new model, not yet simplified. Raises OptionError, which names the node, unless it is proven right."""
    bundle, inputs = for_one_item(bundle, axes)
    with collector_paused():
        model = read_model(bundle, settings.freeze_defaults, settings.pure)
        Editor(model, 0).remove_dead(list(model.graph.walk()))
        tracker, graph = track(model, settings), model.graph
        if random := next(filter(_is_random, graph.walk()), None):
            raise refusal(random, "its results are random")
        with tracker.inside(graph):
            emitter = Emitter(model, {graph.names[name]: Place(axis) for name, axis in inputs.axes.items()})
            follower = Follower(tracker, emitter)
            follower.follow(graph)
            follower.changes[graph.exit] = Batched([_stacked(value, emitter) for value in graph.outputs], [])
        _apply(model, follower)
        _declare(model, emitter.places, inputs.name)
        return write_model(model)


def _is_random(node: Node) -> bool:
    if node.op == "Dropout":
        return (training := node.operand(2)) is not None and training.scalar != 0
    return node.op in RANDOM


def _stacked(output: Value, emitter: Emitter) -> Value:
    """The output with one item after the other."""
    place, shape = emitter.places.get(output), output.facts.shape
    if place is None:
        return emitter.repeated(output, Place(0)) if shape and shape[0] == 1 else output
    if shape is None:
        raise refusal(output.node, f"the output {output.name!r} is no tensor of a known rank")
    fitting = [each for each in readings(place, shape) if each.outer == 1]
    if not fitting:
        raise refusal(output.node, f"the items would be interleaved in the output {output.name!r}")
    return emitter.moved(output, min(fitting, key=lambda each: each.axis))


def _apply(model: Model, follower: Follower) -> None:
    for node, change in follower.changes.items():
        node.inputs = list(change.inputs)
        if change.op is not None:
            node.name, node.proto, node.subgraphs = node.proto and node.proto.name, None, {}
            node.operator, node.op, node.outputs = model.operator(change.op, {}), change.op, node.outputs[:1]
    for graph, nodes in follower.nodes.items():
        graph.nodes = nodes
        for node in nodes:
            node.graph = graph


def _declare(model: Model, places: dict[Value, Place], name: str) -> None:
    """Names the batch in the interface, and forgets the shapes that held for one item only."""
    for graph in graphs(model.graph):
        _declare_outputs(graph, places, name)
    for value in model.graph.inputs:
        if value in places and value.declared is not None:
            value.declared.type.tensor_type.shape.dim[places[value].axis].dim_param = name
    for value in places:
        value.facts = Facts(value.dtype)


def _declare_outputs(graph: Graph, places: dict[Value, Place], name: str) -> None:
    for index, value in enumerate(graph.outputs):
        if value not in places or value.facts.shape is None:
            continue
        info = ValueInfoProto()
        info.CopyFrom(graph.declared_outputs[index])  # which all calls of a function share
        graph.declared_outputs[index] = info
        dims, place = info.type.tensor_type.shape.dim, places[value]
        if len(dims) != value.rank:
            info.type.tensor_type.ClearField("shape")
            continue
        dims[place.axis].Clear()
        if place.is_whole(value.shape):
            dims[place.axis].dim_param = name
