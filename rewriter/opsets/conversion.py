"""Converts a model to a newer version of the default domain, without touching its weights."""

from __future__ import annotations

import contextlib
import functools
import warnings

import onnx
from onnx import FunctionProto, ModelProto, NodeProto, helper
from onnx.defs import OpSchema

from ..errors import OptionError
from ..graph.bundle import Bundle
from ..graph.protos import Body, nested, training_graphs, without_weights
from ..operators.schemas import NEWEST_OPSET, OLDEST_OPSET
from ..targets import Target
from .corrections import (
    CORRECTIONS,
    WITHDRAWN,
    CannotConvertError,
    Upgrade,
    correction_for,
    refuse_changes_of_meaning,
)
from .facts import DEFAULT_DOMAINS, BodyFacts
from .inlining import inline_functions
from .limits import opset_limits
from .samples import Sample, Samples

# Their attributes are weights or graphs, and their versions only add attributes and types.
_CARRIED_OVER = {"Constant", "If", "Loop", "Scan", "SequenceMap"}
# Upgrades that are valid for some types only.
_UPGRADED_BY_TYPE = {"Erf", "ReduceLogSum", "ReduceLogSumExp"}

Change = Sample | list[NodeProto]


def at_working_opset(bundle: Bundle, target: Target, asked: int | None) -> Bundle:
    """The model at the opset at which it is simplified: the one asked for or preferred, if that is newer."""
    old = _opset_of(bundle.proto) or 0
    if old > NEWEST_OPSET and target.opset is not None:
        raise OptionError(f"The model's opset {old} is newer than the installed onnx knows. Upgrade onnx.")
    if bundle.proto.training_info and (target.lacks_operators or old > (target.opset or old)):
        raise OptionError("A model with training information passes through, so it cannot be lowered.")
    wanted = asked or min(target.preferred_opset or 0, target.opset or NEWEST_OPSET)
    if wanted <= old:
        return bundle
    limit, cause = newest_runnable_opset(bundle)
    if asked is None:
        with contextlib.suppress(OptionError):
            return convert_opset(bundle, wanted) if wanted <= limit else bundle
        return bundle
    if limit < asked:
        message = f"The result is at opset {limit}, not {asked}: onnxruntime runs {cause} only up to there."
        warnings.warn(message, stacklevel=3)
    return convert_opset(bundle, min(limit, asked))


def convert_opset(bundle: Bundle, opset: int) -> Bundle:
    """The model at `opset`. The input is left as it is, and is returned if it is that new already."""
    old = _opset_of(bundle.proto)
    if old is not None and opset <= old:
        return bundle
    try:
        result, lacked_rank = _converted_copy(bundle, opset, None)
        if lacked_rank:  # onnx infers more ranks at newer opsets, and each one saves three nodes
            result, _ = _converted_copy(bundle, opset, result.proto)
    except UnicodeDecodeError as error:
        raise OptionError(
            f"Cannot convert a model with text that is not UTF-8: {error.object[:60]!r}."
        ) from error
    except CannotConvertError as error:
        raise OptionError(f"Cannot convert from opset {old} to {opset}. {error}.") from error
    return result


def newest_runnable_opset(bundle: Bundle) -> tuple[int, str | None]:
    """The newest opset at which the model runs in onnxruntime, and what sets this limit."""
    limits = opset_limits(bundle, _opset_of(bundle.proto) or 0)
    return min(limits, default=(NEWEST_OPSET, None))


def _converted_copy(bundle: Bundle, opset: int, model_to_infer: ModelProto | None) -> tuple[Bundle, bool]:
    """The converted bundle, and whether an unknown rank made it longer."""
    copy = without_weights(bundle)
    if any(_depends_on_caller(function, opset) for function in copy.proto.functions):
        copy.proto = inline_functions(copy.proto)
    _raise_ir_version(copy.proto, opset)
    return copy, _convert(copy.proto, opset, model_to_infer or copy.proto)


def _convert(model: ModelProto, new: int, model_to_infer: ModelProto) -> bool:
    samples: dict[int, Samples] = {}
    edits: list[tuple[Body, BodyFacts, dict[int, Change]]] = []
    roots: list[Body] = [model.graph, *training_graphs(model), *model.functions]
    for root in roots:
        old = _opset_of(root if isinstance(root, FunctionProto) else model)
        if old is None:
            continue
        samples.setdefault(old, Samples(old, new))
        bodies = list(nested(root))
        facts = BodyFacts(bodies, model_to_infer if root is roots[0] else None)
        for body in bodies:
            changes = {
                index: change
                for index, node in enumerate(body.node)
                if _has_changed(node.domain, node.op_type, old, new)
                and (change := _plan(node, facts, samples[old], old, new))
            }
            edits.append((body, facts, changes))
    for group in samples.values():
        group.convert()
    replacements = [(body, _replacements(body, facts, changes)) for body, facts, changes in edits]
    for body, nodes in replacements:
        _replace_nodes(body, nodes)
    for owner in (model, *model.functions):
        _set_opset(owner, new)
    return any(facts.lacked_rank for _, facts, _ in edits)


def _plan(node: NodeProto, facts: BodyFacts, samples: Samples, old: int, new: int) -> Change | None:
    op_type = node.op_type
    refuse_changes_of_meaning(node, facts, old, new)
    if op_type in _CARRIED_OVER or not any(node.output):
        return None
    if (correction := correction_for(node, old, new)) is not None:
        upgrade = Upgrade(node, facts, new)
        try:
            correction(upgrade)
        except (LookupError, ValueError) as error:
            raise CannotConvertError(
                node, f"its operands or attributes are not valid at opset {old}"
            ) from error
        upgrade.nodes[-1].output[:] = node.output
        return upgrade.nodes
    needs_types = old < OLDEST_OPSET or op_type in _UPGRADED_BY_TYPE
    return samples.add(node, facts if needs_types else None)


def _replacements(body: Body, facts: BodyFacts, changes: dict[int, Change]) -> dict[int, list[NodeProto]]:
    return {
        index: change.nodes_for(body.node[index], facts) if isinstance(change, Sample) else change
        for index, change in changes.items()
        if not (isinstance(change, Sample) and change.is_unchanged)
    }


def _replace_nodes(body: Body, replacements: dict[int, list[NodeProto]]) -> None:
    """Each node turns into the last of its replacements, so it keeps its name and metadata."""
    if not replacements:
        return
    nodes = list(body.node)
    order = []
    for index, node in enumerate(nodes):
        if index in replacements:
            *helpers, last = replacements[index]
            for new_node in helpers:
                order.append(added := body.node.add())
                added.CopyFrom(new_node)
            node.op_type = last.op_type
            node.input[:] = last.input
            del node.attribute[:]
            node.attribute.extend(last.attribute)
        order.append(node)
    # Sorting moves nodes without copying them, so that subgraphs still to be edited stay the same objects.
    positions = {id(node): position for position, node in enumerate(order)}
    body.node.sort(key=lambda node: positions[id(node)])


def _depends_on_caller(function: FunctionProto, new: int) -> bool:
    """Whether a node to be converted takes an attribute from the call, so that no one spelling fits."""
    old = _opset_of(function)
    return old is not None and any(
        node.op_type not in _CARRIED_OVER
        and _has_changed(node.domain, node.op_type, old, new)
        and any(attribute.ref_attr_name for attribute in node.attribute)
        for body in nested(function)
        for node in body.node
    )


def _raise_ir_version(model: ModelProto, opset: int) -> None:
    needed = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
    if model.ir_version < 4 <= needed:  # from then on, an initializer that is also an input is no constant
        for graph in nested(model.graph):
            assert isinstance(graph, onnx.GraphProto)
            stored = {tensor.name for tensor in graph.initializer}
            for index in reversed(range(len(graph.input))):
                if graph.input[index].name in stored:
                    del graph.input[index]
    model.ir_version = max(model.ir_version, needed)


def _opset_of(owner: ModelProto | FunctionProto) -> int | None:
    return next((entry.version for entry in owner.opset_import if entry.domain in DEFAULT_DOMAINS), None)


def _set_opset(owner: ModelProto | FunctionProto, opset: int) -> None:
    if _opset_of(owner) is None:
        owner.opset_import.add(domain="")
    for entry in owner.opset_import:
        if entry.domain in DEFAULT_DOMAINS:
            entry.version = opset


@functools.cache
def _has_changed(domain: str, op_type: str, old: int, new: int) -> bool:
    """An operator that onnx does not know at the old opset, such as one of onnxruntime's, stays if it can."""
    if domain not in DEFAULT_DOMAINS:
        return False
    if (before := _schema(op_type, old)) is None:
        return op_type in WITHDRAWN and old < CORRECTIONS[op_type][0] <= new
    after = _schema(op_type, new)
    return after is None or after.since_version != before.since_version


def _schema(op_type: str, opset: int) -> OpSchema | None:
    is_text = isinstance(op_type, str)  # protobuf gives bytes for a name that is not UTF-8
    return onnx.defs.get_schema(op_type, opset) if is_text and onnx.defs.has(op_type, opset) else None
