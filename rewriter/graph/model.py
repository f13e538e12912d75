"""A model while it is being worked on."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any

import onnx

from ..operators import DIMS, Operator, is_standard, schema_of, split_key
from ..operators.schemas import NEWEST_OPSET, OLDEST_OPSET
from ..targets import PORTABLE
from .bundle import Bundle
from .constants import Constants
from .downgrading import gap_at
from .facts import INT64
from .nodes import Graph, Node
from .tensors import Tensor


class Model:
    """The graph, and what its nodes share."""

    def __init__(self, bundle: Bundle, pure: Collection[str] = ()) -> None:
        self.bundle = bundle
        self.pure = pure  # operators of other domains that are known to be deterministic
        self.target = PORTABLE
        self.graph = Graph(bundle.proto.graph, None)
        self.nodes: list[Node] = []  # all that were ever made, dead or alive
        self.graphs = [self.graph]
        self.opsets = {default_domain(entry.domain): entry.version for entry in bundle.proto.opset_import}
        self.constants = Constants()
        self.names: set[str] = set()  # of all values that were read; new values get other names
        self.stored_bytes = 0  # of the constants that were read
        self.output_copies = 0  # the Identity nodes that the writer added for outputs
        self.functions: list[
            onnx.FunctionProto
        ] = []  # those that could not be inlined, and those that rules made
        self.built_operators: dict[Hashable, Operator] = {}  # by what rules passed to the builder
        self._operators: dict[Hashable, Operator] = {}

    @property
    def opset(self) -> int:
        """The version of the default domain."""
        return self.opsets.get("", 0)

    @property
    def final_opset(self) -> int:
        """The version that the result has."""
        return min(self.opset, self.target.opset or self.opset)

    def objection(self, node: Node) -> str | None:
        """What the target or its opset lacks of a node, in words. None if it runs the node."""
        if not self.target.has_gaps or node.op == DIMS:
            return None
        # Constant shapes, axes and indices are int64 by the specification, and nothing is computed with them.
        dtypes = [x.dtype for x in (*node.inputs, *node.outputs) if x and not (x.tensor and x.dtype == INT64)]
        return self.target.gap(node.op, _details(node), dtypes) or gap_at(node, self.final_opset)

    def admits(self, key: str, attributes: Collection[str] = (), dtype: int = 0) -> bool:
        """Whether the result may have this standard operator, with these attributes, on this type."""
        schema = schema_of(key, self.final_opset)
        return (
            schema is not None
            and all(name in schema.attribute_types for name in attributes)
            and (not dtype or any(dtype in types for types in schema.input_types))
            and self.target.gap(key, attributes, [dtype]) is None
        )

    def release(self) -> None:
        """Cut the cycles between nodes and values, which frees them at once and far faster than the collector."""
        for node in self.nodes:
            node.inputs.clear()
            node.outputs.clear()
        for graph in self.graphs:
            graph.exit.inputs.clear()
            vars(graph).clear()
        self.nodes, self.graphs = [], []

    def operator(self, key: str, attributes: Mapping[str, Any]) -> Operator:
        """The one object for this operator with these attributes, given as plain values."""
        domain, name = split_key(key)
        opset = self.opsets.get(domain, 0)
        schema = schema_of(key, opset)
        if is_standard(key) and (schema is None or not OLDEST_OPSET <= opset <= NEWEST_OPSET):
            key, schema = f"::{name}", None  # we do not know what it means, so no rule must match it
        defaults = schema.defaults if schema else {}
        given = {
            k: v for k, v in sorted(attributes.items()) if k not in defaults or repr(v) != repr(defaults[k])
        }
        identity = (key, opset, *((k, _identity(v)) for k, v in given.items()))
        if (operator := self._operators.get(identity)) is None:
            operator = self._operators[identity] = Operator(key, opset, schema, given)
            operator.is_pure |= key in self.pure
        return operator


def _details(node: Node) -> Iterator[str]:
    """The attributes and operands that a node has, as a target's `without` names them."""
    yield from node.operator.given
    yield from (f"{name}={value}" for name, value in node.attrs.items() if isinstance(value, int | str))
    if (schema := schema_of(node.op, NEWEST_OPSET)) is not None:
        yield from (
            formal.name for formal, value in zip(schema.source.inputs, node.inputs) if value is not None
        )


def default_domain(domain: str) -> str:
    """The default domain has two names."""
    return "" if domain == "ai.onnx" else domain


def _identity(attribute: Any) -> Hashable:
    if isinstance(attribute, Tensor):
        is_text = attribute.dtype == onnx.TensorProto.STRING
        return attribute if is_text else (attribute.dtype, attribute.shape, attribute.raw())
    if isinstance(attribute, onnx.AttributeProto):
        return attribute.SerializeToString()
    return repr(attribute)  # tells 0.0 from -0.0, and 1 from 1.0
