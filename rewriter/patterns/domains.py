"""New nodes whose operator has no schema: what the file has to say so that others can make sense of them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import onnx
from onnx import FunctionProto, NodeProto

from ..dims import known
from ..graph.bundle import Bundle
from ..graph.constants import WHOLE_KEY_BYTES
from ..graph.facts import Facts
from ..graph.functions import KEPT_FUNCTION, operator_key
from ..graph.model import Model
from ..graph.node_protos import standalone_proto
from ..graph.nodes import Declined, Node, Value
from ..graph.protos import all_nodes
from ..graph.reader import read_model
from ..operators import DIMS, split_key
from ..tracker import Tracker
from ..tracker.registry import ACTIVE_TRACKER, Inference
from .rule import FaultyReplacement


def declare_results(node: Node) -> None:
    """Store the type and rank of the results, which is all that is believed of an unknown operator later."""
    for value in node.outputs:
        dtype, rank = value.facts.dtype, value.facts.rank
        if dtype and value.facts.kind == "tensor":
            value.declared = onnx.helper.make_tensor_value_info(
                "", dtype, None if rank is None else [None] * rank
            )


def give_body(pairs: Sequence[tuple[Value, Value]], drafts: Sequence[Node], model: Model) -> None:
    """Make the new node a call of a function that does what the replaced nodes did."""
    call = next((node for node in drafts if all(new.node is node for _, new in pairs)), None)
    if call is None or call.operator.schema is not None or call.op == DIMS:
        raise FaultyReplacement("with as_function it has to return the results of one node of its own domain")
    replaced = {new: old for old, new in pairs}
    if len(replaced) < len(call.outputs):
        raise Declined("a result of the function would be unused")
    function = _function(call, [replaced[new] for new in call.outputs], model)
    _register(function, model)
    call.operator = model.operator(_key(function), call.operator.given)
    call.op = call.operator.key
    for value in call.outputs:
        value.op = call.op


def _function(call: Node, results: list[Value], model: Model) -> FunctionProto:
    """All names are positional, so equal bodies are equal protos."""
    domain, name = split_key(call.op)
    inputs = [f"input_{index}" for index in range(len(call.inputs))]
    names: dict[Value | None, str] = dict(zip(call.inputs, inputs)) | {None: ""}
    body: list[NodeProto] = []
    for node in _nodes_between(call.inputs, results):
        proto = standalone_proto(node, [value is not None for value in node.inputs])
        operands = node.inputs[: len(proto.input)]
        for value in operands:
            if value not in names:
                names[value] = f"constant_{len(body)}"
                body.append(_constant_proto(value, names[value]))
        names.update({value: f"value_{len(body)}_{index}" for index, value in enumerate(node.outputs)})
        proto.input[:] = [names[value] for value in operands]
        proto.output[:] = ["" if value.name == "" else names[value] for value in node.outputs]
        body.append(proto)
    domains = sorted({proto.domain for proto in body})
    return onnx.helper.make_function(
        domain,
        name,
        inputs,
        [names[value] for value in results],
        body,
        [onnx.helper.make_opsetid(used, model.opsets[used]) for used in domains],
        attributes=list(call.operator.given),
        doc_string=KEPT_FUNCTION,
    )


def _nodes_between(operands: Sequence[Value | None], results: list[Value]) -> list[Node]:
    """The nodes that compute the results from the operands and from constants, in topological order."""
    ordered: dict[Node, None] = {}
    pending = [(value, False) for value in reversed(results)]
    while pending:
        value, is_expanded = pending.pop()
        node = value.node
        if node is None or node.op == DIMS:
            raise Declined("the function needs a value that is not among the new node's operands", value)
        if node.subgraphs:
            raise Declined("a node with subgraphs cannot go into a function", value)
        if is_expanded:
            ordered[node] = None
        elif node not in ordered:
            pending.append((value, True))
            pending += [(v, False) for v in reversed(node.inputs) if v and not v.tensor and v not in operands]
    for node in ordered:
        users = (user for value in node.outputs if value not in results for user in value.users)
        if not node.operator.is_pure and any(user not in ordered for user in users):
            raise Declined(f"{node} may not be deterministic, and would run twice")
    return list(ordered)


def _constant_proto(value: Value, name: str) -> NodeProto:
    if value.tensor is None or value.tensor.nbytes > WHOLE_KEY_BYTES:
        raise Declined("a large constant has to be among the new node's operands", value)
    tensor = onnx.numpy_helper.from_array(value.array)
    return onnx.helper.make_node("Constant", [], [name], value=tensor)


def _register(function: FunctionProto, model: Model) -> None:
    """Add the function, unless the model has it. A name that is taken gets a number."""
    others = {other.name: other for other in model.functions if other.domain == function.domain}
    for name in numbered(function.name):
        function.name = name
        if name in others:
            if others[name] == function:
                return
        elif _key(function) not in _bodiless_operators(model):
            model.functions.append(function)
            return


def _bodiless_operators(model: Model) -> set[str]:
    """During a sweep the graph lists only the nodes so far, so the rest come from the model that was read."""
    source = model.bundle.proto
    bodies = (source.graph, *source.functions)
    read = {operator_key(node) for body in bodies for node in all_nodes(body.node)}
    return (read - set(map(_key, source.functions))) | {node.op for node in model.graph.walk()}


def _key(function: FunctionProto) -> str:
    return f"{function.domain}::{function.name}"


def numbered(name: str) -> Iterator[str]:
    """The name, and then the names to fall back on."""
    return itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))


def drop_uncalled_functions(model: Model) -> None:
    """Drop the functions that rules made and whose calls have gone since."""
    if not model.functions:
        return
    called = {node.op for node in model.graph.walk()}
    kept: list[FunctionProto] = []
    for function in reversed(model.functions):  # each is made after those that it calls
        if function.doc_string != KEPT_FUNCTION or _key(function) in called:
            called.update(map(operator_key, function.node))
            kept.append(function)
    model.functions = kept[::-1]


def body_inferences(model: Model) -> dict[str, Inference]:
    """For each function that a rule made, an inference that goes through its body."""
    made = (function for function in model.functions if function.doc_string == KEPT_FUNCTION)
    return {_key(function): _body_inference(function) for function in made}


def _body_inference(function: FunctionProto) -> Inference:
    inputs, outputs = (
        [onnx.ValueInfoProto(name=n) for n in names] for names in (function.input, function.output)
    )
    graph = onnx.helper.make_graph(function.node, function.name, inputs, outputs)
    bundle = Bundle(onnx.helper.make_model(graph, opset_imports=function.opset_import))

    def infer(node: Node, *operands: Facts | None) -> list[Facts]:
        body = read_model(bundle)  # for each call, since the dims that are born in it are the call's own
        body.graph.knowledge = known()
        for value, facts in zip(body.graph.inputs, operands):
            value.update(facts or value.facts)
        tracker = Tracker(body, ACTIVE_TRACKER.get().inferences)
        with tracker.inside(body.graph, may_not_run=True):
            tracker.track_nodes(body.graph)
        return [value.facts for value in body.graph.outputs]

    return infer
