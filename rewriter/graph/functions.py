"""Local functions: which can be inlined, and what their nodes are at one call."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping, Sequence

from onnx import AttributeProto, FunctionProto, NodeProto

from ..errors import InvalidModelError
from ..operators import schema_of
from .model import Model, default_domain
from .protos import all_nodes

MAX_INLINED_NODES = 2_000_000
MAX_CALL_DEPTH = 100
# The doc string of a function that a rule made. Inlining it in a later run would undo the rule's work.
KEPT_FUNCTION = "The nodes that this operator replaced. rewriter does not inline it."
FunctionKey = tuple[str, str, str]


def inlinable_functions(model: Model) -> dict[FunctionKey, FunctionProto]:
    """The functions to inline, by domain, name and overload. The others are left in `model.functions`."""
    functions = {(f.domain, f.name, f.overload): f for f in model.bundle.proto.functions}
    if not functions:
        return {}
    bodies = {key: list(all_nodes(function.node)) for key, function in functions.items()}
    callees = {key: {call_key(node) for node in body} & functions.keys() for key, body in bodies.items()}
    try:
        order = list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as error:
        raise InvalidModelError(
            f"The function {error.args[1][0][1]!r} calls itself, which ONNX forbids."
        ) from None
    sizes: dict[FunctionKey, int] = {}
    depths: dict[FunctionKey, int] = {}
    for key in order:
        sizes[key] = 1 + sum(sizes.get(call_key(node), 1) for node in bodies[key])
        depths[key] = 1 + max((depths[callee] for callee in callees[key]), default=0)
    called = [
        key for node in all_nodes(model.bundle.proto.graph.node) if (key := call_key(node)) in functions
    ]
    if sum(sizes[key] for key in called) > MAX_INLINED_NODES:
        raise InvalidModelError(
            f"The model's functions expand to more than {MAX_INLINED_NODES:,} nodes, the limit."
        )
    if any(depths[key] > MAX_CALL_DEPTH for key in called):
        raise InvalidModelError(
            f"The model's functions call each other more than {MAX_CALL_DEPTH} deep, the limit."
        )
    inlinable = {
        key: f
        for key, f in functions.items()
        if f.doc_string != KEPT_FUNCTION and _adopt_opsets(model, f, bodies[key])
    }
    if len(inlinable) < len(functions):  # a function that stays may call any other
        model.functions += functions.values()
    return inlinable


def _adopt_opsets(model: Model, function: FunctionProto, body: list[NodeProto]) -> bool:
    """Import what the function imports. False if one of its nodes would mean something else in the model."""
    own = {default_domain(entry.domain): entry.version for entry in function.opset_import}
    for domain, version in own.items():
        model.opsets.setdefault(domain, version)
    for node in body:
        domain = default_domain(node.domain)
        if domain in own and own[domain] != model.opsets[domain]:
            theirs, ours = (schema_of(operator_key(node), v) for v in (own[domain], model.opsets[domain]))
            if theirs is None or ours is None or theirs.since != ours.since:
                return False
    return True


def call_key(node: NodeProto) -> FunctionKey:
    return node.domain, node.op_type, node.overload


def operator_key(node: NodeProto) -> str:
    domain = default_domain(node.domain)
    return f"{domain}::{node.op_type}" if domain or "::" in node.op_type else node.op_type


def body_at_call(function: FunctionProto, call: NodeProto) -> Sequence[NodeProto]:
    """The function's nodes, with references to attributes replaced by the call's values or the defaults."""
    if not (function.attribute or function.attribute_proto):
        return function.node
    arguments = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
    copy = FunctionProto(node=function.node)
    for node in list(all_nodes(copy.node)):
        _bind_attributes(node, arguments)
    return copy.node


def _bind_attributes(node: NodeProto, arguments: Mapping[str, AttributeProto]) -> None:
    for index in reversed(range(len(node.attribute))):
        attribute = node.attribute[index]
        if attribute.ref_attr_name in arguments:
            name = attribute.name
            attribute.CopyFrom(arguments[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[index]
