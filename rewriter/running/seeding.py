"""Makes two models draw the same random numbers."""

from __future__ import annotations

import zlib

from onnx import NodeProto, helper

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


def random_nodes(bundle: Bundle) -> list[NodeProto]:
    return [
        node
        for body in nested(bundle.proto.graph, *bundle.proto.functions)
        for node in body.node
        if node.op_type in _RANDOM or (node.op_type == "Dropout" and len(node.input) > 2)
    ]


def seeded(bundle: Bundle, other: Bundle) -> Bundle:
    """A node that both models have gets a seed of its own, so that merging two such nodes shows."""
    if not random_nodes(bundle):
        return bundle
    shared = {node.name for node in random_nodes(other)}
    bundle = without_weights(bundle)
    for node in random_nodes(bundle):
        if all(attribute.name != "seed" for attribute in node.attribute):
            seed = 1 + (zlib.crc32(node.name.encode()) % (1 << 20) if node.name in shared else 0)
            node.attribute.append(
                helper.make_attribute("seed", seed if node.op_type == "Dropout" else float(seed))
            )
    return bundle
