"""Copies of a model that show more when they run."""

from __future__ import annotations

from onnx import GraphProto, TensorProto, helper

from ..graph.bundle import Bundle
from ..graph.protos import nested, subgraphs, without_weights

_PEAK = "/peak"


def with_peaks(bundle: Bundle) -> tuple[Bundle, dict[str, str]]:
    """A copy with an output for the largest magnitude of each float32 value, and those values by output."""
    copy = without_weights(bundle)
    peaks = _add_peaks(copy.proto.graph)
    copy.proto.graph.output.extend(map(_scalar, peaks))
    return copy, peaks


def _add_peaks(graph: GraphProto) -> dict[str, str]:
    peaks: dict[str, str] = {}

    def add(op_type: str, operands: list[str], result: str, **attributes: object) -> str:
        graph.node.append(helper.make_node(op_type, operands, [result], **attributes))  # type: ignore[arg-type]
        return result

    for node in list(graph.node):
        bodies = list(subgraphs(node))
        is_plain = not any(attribute.name.startswith("scan_output") for attribute in node.attribute)
        if node.op_type not in ("If", "Loop", "Scan") or node.domain or not is_plain:
            continue
        for body, inner in [(body, _add_peaks(body)) for body in bodies]:
            for name, value in inner.items():  # each leaves as a new last output
                body.output.append(_scalar(name))
                for other in (other for other in bodies if other is not body):
                    zero = helper.make_tensor("", TensorProto.FLOAT, [], [0])
                    other.node.append(helper.make_node("Constant", [], [f"{name}/none"], value=zero))
                    other.output.append(_scalar(f"{name}/none"))
                node.output.append(f"{name}/all")
                peaks[add("ReduceMax", [f"{name}/all"], name + _PEAK, keepdims=0)] = value
    for info in (*graph.input, *graph.value_info, *graph.output):
        if info.type.tensor_type.elem_type == TensorProto.FLOAT and info.name + _PEAK not in peaks:
            sizes = add("Abs", [info.name], f"{info.name}/abs")
            peaks[add("ReduceMax", [sizes], info.name + _PEAK, keepdims=0)] = info.name
    return peaks


def _scalar(name: str) -> object:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [])


def with_rounding(bundle: Bundle) -> Bundle:
    """A copy that rounds each float16 result, as hardware with float16 kernels does.

    On a CPU, onnxruntime computes a run of float16 operators in float32, and takes a single Identity into it.
    """
    copy = without_weights(bundle)
    for graph in reversed(list(nested(copy.proto.graph))):
        halves = {i.name for i in graph.value_info if i.type.tensor_type.elem_type == TensorProto.FLOAT16}
        for index in reversed(range(len(graph.node))):
            results = graph.node[index].output
            for place, name in enumerate(results):
                if name in halves:
                    results[place] = f"{name}/exact"
                    for source, target in ((f"{name}/rounded", name), (results[place], f"{name}/rounded")):
                        graph.node.insert(index + 1, helper.make_node("Identity", [source], [target]))
    return copy
