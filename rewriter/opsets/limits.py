"""The nodes that run only up to some opset, so that a conversion would stop a model running."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import NodeProto, TensorProto

from ..graph.bundle import Bundle
from ..graph.protos import nested, without_weights
from ..operators import type_name
from ..targets import kernels
from .corrections import half_pixel_rounding
from .facts import DEFAULT_DOMAINS, BodyFacts


def opset_limits(bundle: Bundle, opset: int) -> Iterator[tuple[int, str]]:
    """For each node that runs at `opset` but not at all later ones: the last opset, and the operator in words."""
    model = without_weights(bundle).proto
    facts = BodyFacts(list(nested(model.graph)), model)
    nodes = (node for body in nested(model.graph, *model.functions) for node in body.node)
    limits = (limit for node in nodes if node.domain in DEFAULT_DOMAINS for limit in _of(node, facts, opset))
    return (limit for limit in (*limits, (kernels.NEWEST_LOADED_OPSET, "models")) if opset <= limit[0])


def _of(node: NodeProto, facts: BodyFacts, opset: int) -> Iterator[tuple[int, str]]:
    op_type = node.op_type

    def dtypes() -> list[int]:
        return [facts.type_of(name).tensor_type.elem_type for name in node.input]

    if op_type in kernels.LAST_OPSETS:
        yield kernels.LAST_OPSETS[op_type], op_type
    if op_type in kernels.TYPES_WITHOUT_KERNEL and opset in kernels.BODY_OPSETS:
        for dtype in set(dtypes()[:1]).intersection(kernels.TYPES_WITHOUT_KERNEL[op_type]):
            yield kernels.BODY_OPSETS[-1], f"{op_type} on {type_name(dtype)}"
    if op_type == "DequantizeLinear" and TensorProto.INT8 in dtypes() and not facts.is_stored(node.input[0]):
        yield kernels.LAST_OPSET_FOR_INT8_PAIRS, "int8 activations"
    if op_type == "QuantizeLinear" and TensorProto.INT8 in dtypes():
        yield kernels.LAST_OPSET_FOR_INT8_PAIRS, "int8 activations"
    if op_type == "Resize" and half_pixel_rounding(node) == b"":
        yield 12, "this Resize with tf_half_pixel_for_nn"
    # onnxruntime had these two ahead of the standard, and in other forms.
    if op_type == "MeanVarianceNormalization":
        yield 8, f"its own {op_type}"
    if op_type == "LayerNormalization" and opset <= 16 and len(set(dtypes()) - {0}) > 1:
        yield 16, f"{op_type} of mixed types"
