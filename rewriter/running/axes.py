"""The dynamic axes of a model's inputs. Each has a label of its own, since a shared name proves nothing."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import GraphProto, TypeProto

from ..dims import Knowledge, symbol
from ..tracker.interface import dims_in, input_axes
from .feeds import declared_shape, dynamic_dims, required_inputs
from .sizes import with_equal


class Axes:
    """A label is the name of the symbol that the tracker knows the axis by."""

    def __init__(self, graph: GraphProto) -> None:
        self.inputs: dict[str, TypeProto] = {}  # with labels for names
        for name, declared in required_inputs(graph).items():
            self.inputs[name] = TypeProto()
            self.inputs[name].CopyFrom(declared)
        names = {}
        for axis in input_axes(graph):
            if axis.input in self.inputs and axis.symbol is not symbol(axis.name):
                dims_in(self.inputs[axis.input])[axis.position].dim_param = axis.place
                names[axis.place] = axis.name
        self.shapes = {name: declared_shape(name, declared) for name, declared in self.inputs.items()}
        self.names = {label: names.get(label, label) for label in dynamic_dims(self.inputs)}  # by label
        self.labels: dict[str, list[str]] = {}  # by name
        for label, name in self.names.items():
            self.labels.setdefault(name, []).append(label)

    def tied(self, knowledge: Knowledge, but: str | None = None) -> Knowledge:
        """A copy in which the axes of each name but one are equal, unless that leaves them empty."""
        for name, (first, *others) in self.labels.items():
            if others and name != but:
                trial = with_equal(knowledge, *map(symbol, (first, *others)))
                if trial is not None and _resolved(trial, first) != 0:
                    knowledge = trial
        return knowledge

    def groups(self, knowledge: Knowledge, name: str) -> dict[str, str]:
        """For each axis of this name, the first one that it has to equal."""
        firsts: dict[object, str] = {}
        return {label: firsts.setdefault(_resolved(knowledge, label), label) for label in self.labels[name]}

    def by_name(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """The sizes as people know them. A further size of one name goes under its first axis's label."""
        seen: dict[tuple[str, int], str] = {}
        for label, size in sizes.items():
            seen.setdefault((self.names[label], size), label)
        shown: dict[str, int] = {}
        for (name, size), label in seen.items():
            shown[label if name in shown else name] = size
        return shown


def _resolved(knowledge: Knowledge, label: str) -> object:
    with knowledge.active():
        return knowledge.resolve(symbol(label))
