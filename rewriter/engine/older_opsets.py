"""Gives a lowered model its older opset and IR version."""

from __future__ import annotations

from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto, TensorProto, helper

from ..errors import OptionError
from ..graph.downgrading import is_same_at, spelling_at
from ..graph.functions import all_nodes, operator_key
from ..graph.model import Model, default_domain
from ..graph.node_protos import attribute_protos
from ..graph.nodes import Node
from ..graph.opset_changes import CHANGES
from ..graph.protos import copy_fields, nested, tensors
from ..operators import BECAME_OPERANDS, schema_of, type_name
from ..targets import Target

# The last element type that an IR version has. They are numbered in the order in which they came.
# Before version 4 each constant would have to be an input.
_LAST_TYPES = {
    4: TensorProto.BFLOAT16,
    9: TensorProto.FLOAT8E5M2FNUZ,
    10: TensorProto.INT4,
    11: TensorProto.FLOAT4E2M1,
    12: TensorProto.FLOAT8E8M0,
    13: TensorProto.INT2,
}


def go_down(model: Model) -> None:
    """Give each node its operator at the final opset, which has to be able to say it."""
    opset = model.opsets[""] = model.final_opset
    model.functions = [_function_at(function, opset) for function in model.functions]
    for node in model.graph.walk():
        if not is_same_at(node, opset):
            _respell(node, model)


def _respell(node: Node, model: Model) -> None:
    key, attributes, operands = spelling_at(node, model.opset)
    operator = node.operator = model.operator(key, attributes)
    node.op, node.inputs = key, list(operands)
    if node.proto is not None:  # which keeps its name and metadata
        source, node.proto = node.proto, NodeProto()
        copy_fields(source, node.proto, skip=("attribute",))
        node.proto.op_type = key
        node.proto.attribute.extend(attribute_protos(operator, operands[1:]))
        node.proto.attribute.extend(AttributeProto(name=n, type=AttributeProto.GRAPH) for n in node.subgraphs)


def _function_at(function: FunctionProto, opset: int) -> FunctionProto:
    """No rule looks into a function that stays, so its nodes have to read the same at both opsets."""
    copy = FunctionProto()
    copy.CopyFrom(function)
    for entry in copy.opset_import:
        if not default_domain(entry.domain) and entry.version > opset:
            if changed := {n.op_type for n in all_nodes(copy.node) if _may_differ(n, opset, entry.version)}:
                raise OptionError(
                    f"The function {function.name!r} cannot go down to opset {opset}, "
                    f"as it has {', '.join(sorted(changed))}."
                )
            entry.version = opset
    return copy


def _may_differ(node: NodeProto, opset: int, own_opset: int) -> bool:
    key = operator_key(node)
    old, new = schema_of(key, opset), schema_of(key, own_opset)
    if default_domain(node.domain) or new is None:
        return False
    changes = [BECAME_OPERANDS.get(key, (0,))[0], *(since for since, _, _ in CHANGES.get(key, ()))]
    return (
        old is None
        or any(opset < since <= own_opset for since in changes)
        or any(attribute.name not in old.attribute_types for attribute in node.attribute)
        or not old.min_inputs <= len([*filter(None, node.input)]) <= len(node.input) <= old.max_inputs
    )


def lower_ir_version(model: ModelProto, target: Target, has_gone_down: bool) -> None:
    """To the oldest that has all that the model uses, if the opset went down or the target needs it."""
    if not has_gone_down and model.ir_version <= (target.ir_version or model.ir_version):
        return
    bodies = list(nested(model.graph, *model.functions))
    used = {"", *(default_domain(node.domain) for body in bodies for node in body.node)}
    for index in reversed(range(len(model.opset_import))):
        if default_domain(model.opset_import[index].domain) not in used:
            del model.opset_import[index]
    infos = [*model.graph.input, *model.graph.output, *(info for body in bodies for info in body.value_info)]
    dtype = max(
        {
            0,
            *(tensor.data_type for tensor, _ in tensors(model)),
            *(i.type.tensor_type.elem_type for i in infos),
        }
    )
    needs = {
        "opsets": helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True),
        type_name(dtype): next((ir for ir, last in _LAST_TYPES.items() if dtype <= last), model.ir_version),
        "functions": max(
            (10 if f.overload else 9 if f.attribute_proto else 8 for f in model.functions), default=0
        ),
    }
    cause = max(needs, key=needs.__getitem__)
    if needs[cause] > (target.ir_version or needs[cause]):
        raise OptionError(
            f"The model needs IR version {needs[cause]} for its {cause}, "
            f"and the target {target.name!r} loads up to {target.ir_version}."
        )
    model.ir_version = min(model.ir_version, needs[cause])
