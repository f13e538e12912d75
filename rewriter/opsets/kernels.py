"""The operators that onnxruntime runs only up to some opset, so that a conversion would stop a model running."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import TensorProto

from ..graph.bundle import Bundle
from ..graph.protos import nested, without_weights
from ..operators import type_name
from .facts import DEFAULT_DOMAINS, BodyFacts

_LAST_OPSET = {
    **dict.fromkeys(("Bernoulli", "Multinomial", "GlobalLpPool", "MaxRoiPool", "RoiAlign"), 21),
    **dict.fromkeys(("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"), 21),
    **dict.fromkeys(
        ("DequantizeLinear", "QuantizeLinear", "Optional", "OptionalGetElement", "OptionalHasElement"), 27
    ),
}
# These types have no kernel. They run through the operator's function body, which only a few opsets have.
_BODY_OPSETS = range(16, 19)
_TYPES_WITHOUT_KERNEL = {
    **dict.fromkeys(
        "Elu HardSigmoid HardSwish LeakyRelu Mish Selu Softplus Softsign ThresholdedRelu".split(),
        (TensorProto.DOUBLE,),
    ),
    "PRelu": (TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64, TensorProto.UINT32),
    "Relu": (TensorProto.INT64,),
}


def opset_limits(bundle: Bundle, opset: int) -> Iterator[tuple[int, str]]:
    """For each node that runs at `opset` but not at all later ones: the last opset, and the operator in words."""
    typed = []
    for body in nested(bundle.proto.graph, *bundle.proto.functions):
        for node in body.node:
            op_type = node.op_type
            if op_type in _LAST_OPSET and node.domain in DEFAULT_DOMAINS and opset <= _LAST_OPSET[op_type]:
                yield _LAST_OPSET[op_type], op_type
            elif op_type in _TYPES_WITHOUT_KERNEL and node.domain in DEFAULT_DOMAINS:
                typed += [(op_type, name) for name in node.input[:1]]
    if typed and opset in _BODY_OPSETS:
        model = without_weights(bundle).proto
        facts = BodyFacts(list(nested(model.graph)), model)
        for op_type, name in typed:
            if (dtype := facts.type_of(name).tensor_type.elem_type) in _TYPES_WITHOUT_KERNEL[op_type]:
                yield _BODY_OPSETS[-1], f"{op_type} on {type_name(dtype)}"
