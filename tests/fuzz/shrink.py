"""Cut a failing case down to a few nodes that fail in the same way."""

import dataclasses
from collections.abc import Iterator

import onnx

from rewriter.graph.protos import all_nodes

from .check import Fault, Runs, examine_apart
from .generate import Case


def keep_only(items, wanted) -> None:
    for index in reversed(range(len(items))):
        if not wanted(items[index]):
            del items[index]


def prune(graph: onnx.GraphProto, known: set[str]) -> set[str]:
    """Delete what the outputs do not need, given the known values. Return the names still read."""
    needed = {output.name for output in graph.output}
    for index, node in reversed(list(enumerate(graph.node))):
        if needed.isdisjoint(set(node.output) - known):
            del graph.node[index]
            continue
        needed.update(node.input)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                needed |= prune(attribute.g, known)
    keep_only(graph.initializer, lambda tensor: tensor.name in needed)
    return needed


def variant(case: Case, runs: Runs, outputs: list[str], cut: tuple[str, ...] = ()) -> Case:
    """The part that computes the outputs. Values that are cut become inputs, fed with what they were."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    del graph.output[:]
    graph.output.extend(case.values[name].declare() for name in outputs)
    graph.input.extend(case.declare(case.values[name]) for name in cut)
    needed = prune(graph, set(cut))
    keep_only(graph.input, lambda value: value.name in needed)
    called = {node.op_type for body in (graph, *model.functions) for node in all_nodes(body.node)}
    keep_only(model.functions, lambda function: function.name in called)
    feeds = {
        index: {value.name: arrays[value.name] for value in graph.input} for index, arrays in runs.items()
    }
    return dataclasses.replace(case, model=model, feeds=feeds)


def candidates(case: Case, runs: Runs) -> Iterator[Case]:
    outputs = [value.name for value in case.model.graph.output]
    steps = [
        tuple(node.output)
        for node in case.model.graph.node
        if node.op_type != "Constant" and case.values[node.output[0]].shape is not None
    ]
    if case.options:
        yield dataclasses.replace(case, options={})
    yield from (variant(case, runs, [names[0]]) for names in steps)
    if len(outputs) > 1:
        yield from (variant(case, runs, [kept for kept in outputs if kept != name]) for name in outputs)
    yield from (variant(case, runs, outputs, names) for names in steps[::-1] if not set(names) & set(outputs))


def weight(case: Case) -> int:
    graph = case.model.graph
    return 2 * len(list(all_nodes(graph.node))) + len(graph.output) + bool(case.options)


def shrink(case: Case) -> tuple[Case, Fault | None]:
    runs, fault = examine_apart(case)
    while fault:
        for candidate in (smaller for smaller in candidates(case, runs) if weight(smaller) < weight(case)):
            new_runs, new_fault = examine_apart(candidate)
            if new_fault and new_fault.kind == fault.kind:
                case, runs, fault = candidate, new_runs, new_fault
                break
        else:
            break
    return case, fault
