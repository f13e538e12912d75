"""Follows the batch through a graph and its subgraphs, and notes what each node has to become."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Sequence

from ..errors import OptionError
from ..graph.nodes import Declined, Graph, Node, Value
from ..tracker import Tracker
from . import indexing, sequences, sizes
from .along_lanes import Batched, along_lane
from .emitter import Emitter
from .places import Place, Unproven, readings

_SPECIAL: dict[str, Callable[[Node, Emitter], Batched]] = {
    "Expand": sizes.expand,
    "Flatten": sizes.flatten,
    "Gather": indexing.gather,
    "GatherND": indexing.gather_nd,
    "Reshape": sizes.reshape,
    "Resize": sizes.resize,
    "ScatterND": indexing.scatter_nd,
    "SequenceAt": sequences.sequence_at,
    "SequenceLength": sequences.sequence_length,
    "Shape": sizes.shape,
    "Size": sizes.size,
    "Slice": sizes.slice_,
    "SplitToSequence": sequences.split_to_sequence,
    "Squeeze": sizes.squeeze,
    "Upsample": sizes.resize,
}


def refusal(subject: object, cause: object) -> OptionError:
    return OptionError(f"The batch cannot be freed at the {subject}: {cause}.")


class Follower:
    """Changes nothing itself, so that a loop's body can be gone over again."""

    def __init__(self, tracker: Tracker, emitter: Emitter) -> None:
        self.tracker, self.emitter, self.places = tracker, emitter, emitter.places
        self.changes: dict[Node, Batched] = {}
        self.nodes: dict[Graph, list[Node]] = {tracker.model.graph: emitter.nodes}  # old and new, in order

    def follow(self, graph: Graph) -> None:
        """Appends to the emitter's nodes."""
        for node in graph.nodes:
            if node.graph is None:
                continue
            try:
                change = self._batched(node)
            except (Unproven, Declined) as error:
                raise refusal(node, error.args[0]) from None
            self.emitter.nodes.append(node)
            if change is not None:
                self.changes[node] = change
                self._note(node.outputs, change.places)

    def _note(self, values: Sequence[Value], places: Sequence[Place | None]) -> None:
        self.places.update((value, place) for value, place in zip(values, places) if place is not None)

    def _batched(self, node: Node) -> Batched | None:
        if node.subgraphs:
            return self._control_flow(node)
        operands = node.inputs[:1] if node.op == "CastLike" else node.inputs
        if not any(value in self.places for value in operands):
            return None
        if node.op not in _SPECIAL:
            return along_lane(node, self.emitter)
        first, handler = node.inputs[0], _SPECIAL[node.op]
        try:
            return handler(node, self.emitter)
        except Unproven:
            place = self.places.get(first)
            for other in readings(place, first.shape)[1:] if place and first.facts.shape else ():
                variant = copy.copy(node)
                variant.inputs = [self.emitter.moved(first, other), *node.inputs[1:]]
                with contextlib.suppress(Unproven):
                    return handler(variant, self.emitter)
            raise

    def _control_flow(self, node: Node) -> Batched | None:
        inner = (each for graph in node.subgraphs.values() for each in (*graph.walk(), *_exits(graph)))
        if not any(value in self.places for each in (node, *inner) for value in each.inputs):
            return None
        if node.op not in ("If", "Loop"):
            raise Unproven("the operator is not known to treat each item by itself")
        if any(value in self.places for value in node.inputs[: 1 if node.op == "If" else 2]):
            raise Unproven("each item may take its own way through it")
        return self._if(node) if node.op == "If" else self._loop(node)

    def _if(self, node: Node) -> Batched:
        taken = self.tracker.taken_branches.get(node)
        if taken is not None:  # the other branch need not make sense, so this one takes the node's place
            self.follow(taken)
            for old, new in zip(node.outputs[1:], taken.outputs[1:]):
                self.emitter.emit("Identity", new).producer.outputs = [old]
            return Batched(taken.outputs[:1], [self.places.get(x) for x in taken.outputs], "Identity")
        branches = list(node.subgraphs.values())
        for branch in branches:
            self._inside(branch, self.follow, is_new=True)
        pairs = zip(*(branch.outputs for branch in branches))
        places = [self.places.get(a) or self.places.get(b) for a, b in pairs]
        for branch in branches:
            self._inside(branch, lambda graph: self._leave(graph, places))
        return Batched(node.inputs, places)

    def _loop(self, node: Node) -> Batched:
        body, initial = node.subgraphs["body"], node.inputs[2:]
        carried, wanted = None, [self.places.get(value) for value in initial]
        while carried != wanted:  # a state that begins shared may take up the batch in the first round
            carried = wanted
            self._note(body.inputs[2:], carried)
            self._inside(body, self.follow, is_new=True)
            wanted = [place or self.places.get(value) for place, value in zip(carried, body.outputs[1:])]
        if body.outputs[0] in self.places:
            raise Unproven("each item may take its own way through it")
        stacked = [self.places.get(value) for value in body.outputs[1 + len(initial) :]]
        self._inside(body, lambda graph: self._leave(graph, [None, *carried, *stacked]))
        inputs = [self.emitter.at(value, place) if place else value for value, place in zip(initial, carried)]
        stacks = [place and dataclasses.replace(place, axis=place.axis + 1) for place in stacked]
        return Batched([*node.inputs[:2], *inputs], [*carried, *stacks])

    def _inside(self, graph: Graph, work: Callable[[Graph], None], is_new: bool = False) -> None:
        outer = self.emitter.nodes
        self.emitter.nodes = self.nodes[graph] = [] if is_new else self.nodes[graph]
        with self.tracker.inside(graph):
            work(graph)
        self.emitter.nodes = outer

    def _leave(self, graph: Graph, places: Sequence[Place | None]) -> None:
        """Gives a subgraph's outputs these places."""
        outputs = [self.emitter.at(x, place) if place else x for x, place in zip(graph.outputs, places)]
        self.changes[graph.exit] = Batched(outputs, [])


def _exits(graph: Graph) -> list[Node]:
    return [graph.exit, *(inner.exit for node in graph.walk() for inner in node.subgraphs.values())]
