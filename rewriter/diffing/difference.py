"""Two models, side by side."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
from onnx import ModelProto

from ..engine.report import count_operators
from ..engine.run import collector_paused
from ..graph.bundle import Bundle
from ..graph.model import Model, default_domain
from ..graph.reader import read_model
from ..operators import type_name
from .items import items_of
from .matching import match
from .places import Change, changes


@dataclass
class Entry:
    """Something that the models declare, and what each says of it. None where one lacks it."""

    subject: str
    before: str | None
    after: str | None


@dataclass
class Difference:
    declarations: list[Entry]  # those that differ
    operators_before: Counter[str]
    operators_after: Counter[str]
    changes: list[Change]


def difference(first: Bundle, second: Bundle) -> Difference:
    """Names inside the graphs do not count, nor whether a constant is a node or an initializer."""
    with collector_paused():
        models = read_model(first), read_model(second)
        ours, theirs = map(items_of, models)
        found = changes(ours, theirs, match(ours, theirs))
    a, b = map(_declarations, models)
    entries = [Entry(name, a.get(name), b.get(name)) for name in a | b if a.get(name) != b.get(name)]
    entries += _reordered(first.proto, second.proto)
    return Difference(entries, count_operators(models[0]), count_operators(models[1]), found)


def _declarations(working: Model) -> dict[str, str]:
    model = working.bundle.proto
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [info for info in model.graph.input if model.ir_version >= 4 or info.name not in stored]
    return {
        **{f"Input {x.name}": _type_text(x.type) + " with a default" * (x.name in stored) for x in inputs},
        **{f"Output {info.name}": _type_text(info.type) for info in model.graph.output},
        **{f"Opset {default_domain(x.domain)}".strip(): str(x.version) for x in model.opset_import},
        **{f"Function {x.domain}::{x.name}": _function_text(x) for x in working.functions},
        "IR version": str(model.ir_version),
        **{f"Metadata {entry.key}": entry.value for entry in model.metadata_props},
    }


def _function_text(function: onnx.FunctionProto) -> str:
    """Of one that is not inlined."""
    return f"{len(function.node)} nodes, checksum {zlib.crc32(function.SerializeToString()):08x}"


def _reordered(first: ModelProto, second: ModelProto) -> Iterator[Entry]:
    for field in ("input", "output"):
        a, b = (dict.fromkeys(info.name for info in getattr(model.graph, field)) for model in (first, second))
        ours, theirs = [name for name in a if name in b], [name for name in b if name in a]
        if ours != theirs:
            yield Entry(f"Order of {field}s", ", ".join(ours), ", ".join(theirs))


def _type_text(proto: onnx.TypeProto) -> str:
    kind = proto.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return f"{kind.removesuffix('_type')}({_type_text(getattr(proto, kind).elem_type)})"
    if kind == "map_type":
        return f"map({type_name(proto.map_type.key_type)}, {_type_text(proto.map_type.value_type)})"
    if kind not in ("tensor_type", "sparse_tensor_type"):
        return "?"
    tensor = getattr(proto, kind)
    dims = (
        str(dim.dim_value) if dim.HasField("dim_value") else dim.dim_param or "?" for dim in tensor.shape.dim
    )
    shape = ", ".join(dims) if tensor.HasField("shape") else "..."
    return f"{'sparse ' * (kind != 'tensor_type')}{type_name(tensor.elem_type)}[{shape}]"
