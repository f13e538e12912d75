"""Values, nodes and graphs. Rules read them; only the reader and the engine's editor change them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, SparseTensorProto, TensorProto, ValueInfoProto

from ..dims import Dim, Knowledge, Size
from ..operators import Operator, split_key
from .facts import FLOAT_TYPES, INTEGER_RANGES, UNKNOWN, Bounds, Facts, Shape
from .tensors import Tensor

MAX_LISTED_USES = 128
RETURN = Operator("rewriter::Return", 1, None, {})
NO_SUBGRAPHS: Mapping[str, Graph] = {}


class Value:
    """A tensor, a sequence or an optional, with what the tracker knows about it."""

    __slots__ = ("declared", "facts", "name", "node", "op", "tensor", "uses")

    def __init__(self, name: str | None = None, node: Node | None = None, facts: Facts = UNKNOWN) -> None:
        self.name = name  # None until the writer names it; "" for a result that the model omits
        self.node = node  # the producer; None for inputs and stored constants
        self.op = None if node is None else node.op  # the producer's operator
        self.facts = facts
        self.tensor: Tensor | None = None  # the data, if this is a constant
        self.declared: ValueInfoProto | None = None
        self.uses: dict[tuple[Node, int], None] = {}

    def __repr__(self) -> str:
        return f"{self.name or '<new>'}: {self.facts}"

    def update(self, facts: Facts) -> bool:
        """For the tracker and the engine: take these facts. If they are news, the users' facts are out of date."""
        is_news = facts != self.facts
        if is_news:
            self.facts = facts
            for user, _ in self.uses:
                user.derived_at = 0
        return is_news

    @property
    def dtype(self) -> int:
        """The element type, as in `onnx.TensorProto`, or 0 if it is unknown."""
        return self.facts.dtype

    @property
    def shape(self) -> Shape:
        """The dims. Reading this declines the rule if even the rank is unknown."""
        shape = self.facts.shape
        if shape is None:
            raise Declined("the rank of a value is unknown", self)
        return shape

    @property
    def rank(self) -> int:
        """Reading this declines the rule if the rank is unknown."""
        return len(self.facts.shape or self.shape)

    @property
    def contents(self) -> tuple[Size, ...]:
        """The elements of a small integer tensor, as dims. Reading this declines the rule if one is unknown."""
        contents = self.facts.contents
        if contents is None or None in contents:
            raise Declined("the contents of a value are unknown", self)
        return contents  # type: ignore[return-value]

    @property
    def bounds(self) -> Bounds:
        return self.facts.range

    @property
    def is_nonnegative(self) -> bool:
        """Whether no element is below zero. A float may still be NaN or -0.0."""
        contents = self.facts.contents
        return self.bounds.low >= 0 or (
            contents is not None and all(x is not None and x >= 0 for x in contents)
        )

    @property
    def is_float(self) -> bool:
        """Whether the type is float16, bfloat16, float or double."""
        return self.facts.dtype in FLOAT_TYPES

    @property
    def is_integer(self) -> bool:
        """Whether the type is bool or an integer of at least eight bits."""
        return self.facts.dtype in INTEGER_RANGES

    @property
    def is_constant(self) -> bool:
        return self.tensor is not None

    @property
    def array(self) -> np.ndarray:
        """The data of a constant, read-only. Reading this declines the rule for any other value."""
        if self.tensor is None:
            raise Declined("a value is not a constant", self)
        array = self.tensor.array().view()
        array.flags.writeable = False
        return array

    @property
    def scalar(self) -> float | None:
        """The number in a constant of one element, whatever its rank; otherwise None."""
        bounds = self.facts.bounds
        if bounds is None or self.tensor is None or self.tensor.size != 1 or bounds.may_be_nan:
            return None
        return bounds.low

    @property
    def producer(self) -> Node:
        """The node that computes this value. Reading this declines the rule if there is none."""
        if self.node is None:
            raise Declined("no node computes a value", self)
        return self.node

    @property
    def users(self) -> list[Node]:
        """The nodes that read this value. Being a graph's output counts as a user.

        Reading this declines the rule if there are very many, since going over them at each would take
        quadratic time.
        """
        if len(self.uses) > MAX_LISTED_USES:
            raise Declined("a value has too many users to look at", self)
        nodes = [node for node, _ in self.uses]
        return nodes if len(nodes) == 1 else list(dict.fromkeys(nodes))

    @property
    def is_shared(self) -> bool:
        """Whether more than one node reads this value."""
        if len(self.uses) < 2:
            return False
        first, _ = next(iter(self.uses))
        for node, _ in self.uses:  # noqa: SIM110, as a generator costs thrice as much
            if node is not first:
                return True
        return False


class Node:
    """An operator applied to values. Operands that old opsets spell as attributes are operands here too."""

    __slots__ = (
        "derived_at",
        "graph",
        "heat",
        "inputs",
        "is_faulty",
        "name",
        "op",
        "operator",
        "origin",
        "outputs",
        "proto",
        "stamp",
        "subgraphs",
        "symbols",
    )

    def __init__(self, operator: Operator, inputs: list[Any], proto: NodeProto | None = None) -> None:
        self.operator = operator
        self.op = operator.key
        self.inputs = inputs  # Values, and None where an optional operand is omitted
        self.outputs: list[Value] = []
        self.proto = proto  # what the node was read from
        self.name: str | None = None  # of a node without a proto
        self.graph: Graph | None = None  # None before the node is committed, and after it is removed
        self.subgraphs = NO_SUBGRAPHS
        self.derived_at = 0  # the version of the knowledge; 0 once an operand's facts have changed
        self.symbols: list[Dim] | None = None  # the dims that were born here
        self.is_faulty = False  # cannot run, in a subgraph that may never be entered
        self.heat = 1  # how many nodes downstream of here the next sweep has to look at
        self.stamp = 0  # the last sweep that passed here
        self.origin: tuple[Any, ...] = ()  # the rules that made this node out of an original one

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The attributes, with defaults filled in."""
        return self.operator.attrs

    @property
    def out(self) -> Value:
        """The first result."""
        return self.outputs[0]

    @property
    def overwritten(self) -> tuple[int, ...]:
        """The places of the operands that it may update in place: a training BatchNormalization's statistics."""
        return (3, 4) if self.op == "BatchNormalization" and len(self.outputs) > 1 else ()

    def operand(self, index: int) -> Value | None:
        """The operand, or None if it is omitted."""
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def label(self) -> str:
        """The node's name, or else its first result's."""
        name = self.name if self.proto is None else self.proto.name
        return name or next((value.name for value in self.outputs if value.name), "<new>")

    def __repr__(self) -> str:
        return f"{split_key(self.op)[1]} node {self.label!r}"


class Graph:
    """The main graph, a branch or a loop body."""

    def __init__(self, proto: GraphProto, outer: Graph | None) -> None:
        self.proto = proto
        self.outer = outer
        self.owner: Node | None = None  # the If, Loop or Scan
        self.is_inlined = False  # it was read from a function's body, which other calls share
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []  # in topological order; may still list removed nodes
        self.exit = Node(RETURN, [])  # reads the outputs, so that they count as used
        self.exit.graph = self
        self.declared_outputs = proto.output[:]
        self.names: dict[str, Value] = {}  # as they were read
        # Stored tensors that are not constants to us: defaults of inputs, sparse ones and unloaded ones.
        self.opaque: dict[Value, TensorProto | SparseTensorProto] = {}
        self.knowledge = Knowledge()

    @property
    def outputs(self) -> list[Value]:
        return self.exit.inputs

    @property
    def is_faulty(self) -> bool:
        """Whether this is a subgraph that fails whenever it is entered."""
        return any(node.is_faulty for node in self.nodes)

    def walk(self) -> Iterator[Node]:
        """The live nodes, those of subgraphs included."""
        for node in self.nodes:
            if node.graph is not None:
                yield node
                if node.subgraphs:
                    for subgraph in node.subgraphs.values():
                        yield from subgraph.walk()


class Declined(Exception):
    """A rule does not apply here. The arguments are the reason, and then any values that it concerns."""
