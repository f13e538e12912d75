"""Operators that the specification defines by a function are that function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import FunctionProto, NodeProto, TensorProto, helper, numpy_helper

from rewriter import Declined, Node, Value, need, op

from . import lowering
from .pieces import lower_split

# Those whose bodies agree with their kernels on all inputs. Softplus's overflows, for one.
EXACT = """Attention Celu CenterCropPad Elu GeGLU HardSigmoid LeakyRelu Mish NegativeLogLikelihoodLoss PRelu
    ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare RotaryEmbedding Selu Shrink SoftmaxCrossEntropyLoss Softsign
    SpaceToDepth SwiGLU Swish ThresholdedRelu""".split()
GUARDS_MASKED_ROWS = tuple(map(int, onnx.__version__.split(".")[:2])) >= (1, 24)


@lowering(f"({' | '.join(filter(onnx.defs.has, EXACT))})(*operands, **_)")
def lower_by_specification(operands: list[Value | None], outs: list[Value]) -> list[Value | None]:
    """An operator is the body that the specification gives it."""
    node = outs[0].producer
    need(len(outs) < 4 or not node.attrs.get("is_causal"), "kernels show masked scores in another way")
    if node.op == "Attention" and (mask := node.operand(3)) is not None:
        need(GUARDS_MASKED_ROWS, "before onnx 1.24, the body gives NaN for a row that is all masked")
        operands = [*operands[:3], _with_infinite_floor(mask), *operands[4:]]
    body, attributes = _body(node)
    values: dict[str, Value | None] = dict.fromkeys(["", *body.input]) | dict(zip(body.input, operands))
    for step in body.node:
        values.update(zip(step.output, _built(step, [values[name] for name in step.input], attributes)))
    return [values.get(name) for name in body.output[: len(outs)]]


def _with_infinite_floor(mask: Value) -> Value:
    """To kernels the lowest float masks as -inf does, so that a row of nothing else gives zeros."""
    if mask.dtype not in (TensorProto.FLOAT, TensorProto.FLOAT16):
        return mask
    lowest = float(np.finfo(helper.tensor_dtype_to_np_dtype(mask.dtype)).min)
    return mask if mask.bounds.low > lowest else op.Where(op.Equal(mask, lowest), -np.inf, mask)


def _body(node: Node) -> tuple[FunctionProto, Mapping[str, Any]]:
    """The function for this node's attributes and types, at the newest opset that the model has."""
    schema: Any = onnx.defs.get_schema(node.op, op.opset)  # onnx's stubs lack what concerns functions
    if not (schema.has_function or schema.has_context_dependent_function):
        schema = onnx.defs.get_schema(node.op)
    plain, fitted = schema.function_opset_versions, schema.context_dependent_function_opset_versions
    # Most bodies are as old as their operators. The others use nothing that has changed its meaning since.
    version = max((v for v in (*plain, *fitted) if v <= op.opset), default=min((*plain, *fitted)))
    if version in plain:
        return FunctionProto.FromString(schema.get_function_with_opset_version(version)), node.attrs
    need(all(x is None or x.dtype for x in node.inputs), "the type of an operand is unknown")
    call = helper.make_node(
        node.op,
        [f"x{index}" if x else "" for index, x in enumerate(node.inputs)],
        [f"y{index}" if y.name != "" else "" for index, y in enumerate(node.outputs)],
        **node.attrs,
    )
    types = [
        helper.make_tensor_type_proto(x.dtype, [None] * x.rank) if x else onnx.TypeProto()
        for x in node.inputs
    ]
    text = schema.get_context_dependent_function_with_opset_version(
        version, call.SerializeToString(), [proto.SerializeToString() for proto in types]
    )
    need(text, "the specification has no function for this case")
    return FunctionProto.FromString(text), node.attrs


def _built(step: NodeProto, operands: list[Any], given: Mapping[str, Any]) -> list[Value]:
    attributes = {
        a.name: given.get(a.ref_attr_name) if a.ref_attr_name else _plain(helper.get_attribute_value(a))
        for a in step.attribute
    }
    if step.op_type == "Constant":
        ((name, data),) = attributes.items()
        return [op.constant(data, TensorProto.FLOAT if "float" in name else None)]
    if step.op_type == "CastLike":
        return [op.Cast(operands[0], to=operands[1].dtype)]
    if step.op_type == "Identity":
        return operands
    results = op.node(step.op_type, *operands, outputs=len(step.output), **attributes)
    if step.op_type == "Split" and any(
        0 in part.shape for part in results
    ):  # which not every runtime survives
        return lower_split(operands[0], None, attributes.get("axis") or 0, results)
    return results


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, onnx.GraphProto):
        raise Declined("the function has control flow")
    if isinstance(attribute, TensorProto):
        return numpy_helper.to_array(attribute)
    return attribute.decode() if isinstance(attribute, bytes) else attribute
