"""Removes what exporters note about their own work."""

from __future__ import annotations

from onnx import GraphProto, ModelProto

from ..graph.protos import nested, tensors


def remove_metadata(model: ModelProto) -> None:
    """The model's own description and entries stay, since applications keep labels and settings there."""
    parts: list = [tensor for tensor, _ in tensors(model)]
    for body in nested(model.graph, *model.functions):
        parts += [body, *body.node, *body.value_info]
        if isinstance(body, GraphProto):
            parts += [*body.input, *body.output]
    for part in parts:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
