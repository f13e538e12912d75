"""Makes two models draw the same random numbers."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

from onnx import ModelProto, NodeProto, helper

from ..graph.bundle import Bundle
from ..graph.protos import nested, without_weights

_RANDOM = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


def random_nodes(model: ModelProto) -> list[NodeProto]:
    return [
        node
        for node in _nodes(model)
        if node.op_type in _RANDOM or (node.op_type == "Dropout" and len(node.input) > 2)
    ]


def has_state(model: ModelProto) -> bool:
    """Whether a run depends on those before it, as random numbers and the statistics of training do."""
    is_training = any(node.op_type == "BatchNormalization" and node.output[1:] for node in _nodes(model))
    return is_training or bool(random_nodes(model))


def _nodes(model: ModelProto) -> Iterator[NodeProto]:
    return (node for body in nested(model.graph, *model.functions) for node in body.node)


def seeded(bundle: Bundle, other: Bundle) -> Bundle:
    """A node that both models have gets a seed of its own, so that merging two such nodes shows."""
    if not random_nodes(bundle.proto):
        return bundle
    shared = {node.name for node in random_nodes(other.proto)}
    bundle = without_weights(bundle)
    for node in random_nodes(bundle.proto):
        if all(attribute.name != "seed" for attribute in node.attribute):
            seed = 1 + (zlib.crc32(node.name.encode()) % (1 << 20) if node.name in shared else 0)
            node.attribute.append(
                helper.make_attribute("seed", seed if node.op_type == "Dropout" else float(seed))
            )
    return bundle
