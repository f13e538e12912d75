"""The one function through which every rule's replacement passes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from onnx import TensorProto

from ..dims import Dim
from ..graph.facts import Facts
from ..graph.nodes import RETURN, Declined, Graph, Node, Value
from ..operators import DIMS, VIEWS
from ..patterns.domains import declare_results, give_body
from ..patterns.rule import DoubtfulReplacement, FaultyReplacement
from ..patterns.site import DRAFT, Site
from .budget import SMALL_BYTES, Budget
from .editor import Editor, stored_size
from .pinned import LAYOUTS, moves_batch

Pairs = list[tuple[Value, Value]]


def commit(
    root: Node,
    result: Any,
    site: Site,
    editor: Editor,
    budget: Budget,
    origin: tuple[Any, ...],
    is_custom: bool,
) -> list[Node]:
    """Put what a rule returned in the place of `root`'s results, or raise Declined and change nothing.

    Returns the new nodes in topological order. They belong just ahead of `root`.
    """
    pairs = _pairs(root, result)
    for old, new in pairs:
        _check_pair(root, old, new, site)
        if is_custom and _may_differ(old.facts, new.facts):
            raise DoubtfulReplacement(f"{new.facts} is not proven to have the shape of {old.facts}")
        if new.uses and editor.would_share_memory(old, new):
            raise Declined("a node updates the value in place", old)
    drafts = _drafts(root, pairs, site)
    needed = [value for node in drafts for value in node.inputs if value] + [new for _, new in pairs]
    if len(pairs) > 1 or pairs[0][0].node is not root:
        olds = {old for old, _ in pairs}
        if any(value in olds for value in needed):
            raise Declined("the replacement reads a value that it replaces")
    if site.model.target.has_gaps:
        if gap := next(filter(None, map(site.model.objection, drafts)), None):
            raise Declined(f"the target lacks {gap}")
    _check_anchors(root, drafts, needed)
    if any(old.dtype == TensorProto.FLOAT16 for old, _ in pairs):
        _check_half_products(pairs, drafts)
    if root.graph is not site.model.graph:
        _check_repetition(root, drafts)
    added = sum(stored_size(value) for value in needed if not value.uses)
    stored = editor.stored_bytes
    # What is freed is counted only if it matters.
    if added > max(0, min(SMALL_BYTES, budget.room(stored))):
        if not budget.allows(growth := editor.growth(pairs, drafts), stored, SMALL_BYTES):
            raise Declined(f"stored tensors would grow by {growth:,} bytes")
    if editor.pinned_views:
        _keep_pinned_views(pairs, drafts, editor)
    if origin[-1].as_function:
        give_body(pairs, drafts, site.model)
    heirs = [(old, new) for old, new in pairs if new.node and new.node.stamp == DRAFT and new.node.op != DIMS]
    for node in drafts:
        node.origin = origin
        editor.insert(node, site.scope.graph)
    for old, new in heirs:
        _inherit(old, new)
    for node in drafts:
        if node.operator.schema is None and node.op != DIMS:
            declare_results(node)
    editor.replace(pairs)
    return drafts


def _pairs(root: Node, result: Any) -> Pairs:
    if isinstance(result, Value):
        pairs = [(root.outputs[0], result)]
    elif isinstance(result, Mapping):
        pairs = list(result.items())
    elif isinstance(result, list | tuple) and len(result) == len(root.outputs):
        pairs = [(old, new) for old, new in zip(root.outputs, result) if new is not None]
    else:
        raise FaultyReplacement(
            f"it returned a {type(result).__name__}, not a value for each result of the node"
        )
    if not all(isinstance(old, Value) and isinstance(new, Value) for old, new in pairs):
        raise FaultyReplacement("it returned something that is not a value; op.constant makes one")
    if not (pairs := [(old, new) for old, new in pairs if old.uses and old is not new]):
        raise Declined("the replacement changes nothing")
    return pairs


def _check_pair(root: Node, old: Value, new: Value, site: Site) -> None:
    if old.node is not root:
        if old.node is None or old.node.graph is not root.graph:
            raise Declined("a rule may replace only results of nodes in its own graph", old)
        if any(user.stamp == site.sweep for user, _ in old.uses):
            raise Declined("a value to replace is read ahead of the rule's node", old)
    if old.facts is not new.facts and _contradict(old.facts, new.facts):
        raise FaultyReplacement(f"it replaces {old.facts} by {new.facts}")
    if new.node is not None and new.node.stamp == DRAFT:
        return
    if old.facts.kind != "tensor" and any(user.operator is RETURN for user, _ in old.uses):
        # An output that is also something else is written with an Identity, which old opsets have only for tensors.
        is_own = new.node is not None and new.node.graph is root.graph
        if not is_own or any(user.operator is RETURN for user, _ in new.uses):
            raise Declined("an output needs a node of its own")


def _contradict(old: Facts, new: Facts) -> bool:
    if old.dtype and new.dtype and old.dtype != new.dtype:
        return True
    if old.kind != new.kind and all(facts.dtype or facts.kind != "tensor" for facts in (old, new)):
        return True
    if old.shape is None or new.shape is None or old.shape == new.shape:
        return False
    return len(old.shape) != len(new.shape) or any(a < b or a > b for a, b in zip(old.shape, new.shape))


def _may_differ(old: Facts, new: Facts) -> bool:
    """Whether two dims that follow from the inputs' are not the same. Of other dims a rule may know more."""
    return any(
        a != b and not any(isinstance(size, Dim) and size.is_inner for size in (a, b))
        for a, b in zip(old.shape or (), new.shape or ())
    )


def _check_half_products(pairs: Pairs, drafts: list[Node]) -> None:
    operands = [x for node in drafts if node.op == "MatMul" for x in node.inputs]
    operands += [new for old, new in pairs if any(user.op == "MatMul" for user, _ in old.uses)]
    if any(moves_batch(x) and x.dtype == TensorProto.FLOAT16 for x in operands):
        raise Declined("a runtime crashes on this Transpose ahead of a float16 MatMul")


def _keep_pinned_views(pairs: Pairs, drafts: list[Node], editor: Editor) -> None:
    if lost := editor.outcome(pairs, drafts)[1] & editor.pinned_views:
        heirs = [node for node in drafts if node.op in LAYOUTS]
        if len(heirs) < len(lost) or not all(old.node in lost for old, _ in pairs):
            raise Declined("a runtime needs these views, to round masked float16 scores or to load the model")
        editor.pinned_views.update(heirs)


def _drafts(root: Node, pairs: Pairs, site: Site) -> list[Node]:
    """The described nodes that the new values need. All that they read has to be computed ahead of `root`."""
    ordered: dict[Node, None] = {}
    pending = [(new, False) for _, new in reversed(pairs)]
    while pending:
        value, is_expanded = pending.pop()
        node = value.node
        if node is None or node in ordered:
            continue
        if is_expanded:
            ordered[node] = None
        elif node.stamp == DRAFT:
            pending.append((value, True))
            pending += [(operand, False) for operand in reversed(node.inputs) if operand is not None]
        elif not site.is_available(value):
            if _depends_on(node, root, site):
                raise FaultyReplacement(
                    f"it would make a cycle: {value.name!r} is computed from what it replaces"
                )
            raise Declined("the replacement reads a value that is computed later", value)
    return list(ordered)


def _check_anchors(root: Node, drafts: list[Node], needed: list[Value]) -> None:
    """A replacement gains nothing if the node that it bypasses has to stay, to give the dims born there."""
    for node in drafts:
        for (dim, _), value in zip(node.attrs["anchors"], node.inputs) if node.op == DIMS else ():
            is_bypassed = (
                value in root.inputs
                and not value.is_shared
                and needed.count(value) == node.inputs.count(value)
            )
            if (
                is_bypassed
                and value.node is not None
                and not dim.symbols.isdisjoint(value.node.symbols or ())
            ):
                raise Declined("the replacement needs a dim of the value that it bypasses", value)


def _check_repetition(root: Node, drafts: list[Node]) -> None:
    """Work on a value that a loop's body did not read before was done once, ahead of the loop."""
    body = next((graph for graph in _enclosing(root) if graph.inputs and graph.outer), None)
    for node in drafts if body else ():
        for value in node.inputs if node.op != DIMS and node.op not in VIEWS else ():
            if value is None or value.is_constant or (value.node and value.node.stamp == DRAFT):
                continue
            if not any(graph is body for user, _ in reversed(value.uses) for graph in _enclosing(user)):
                raise Declined("it would move work into a loop", value)


def _enclosing(node: Node) -> Iterator[Graph]:
    graph = node.graph
    while graph is not None:
        yield graph
        graph = graph.outer


def _depends_on(node: Node, root: Node, site: Site) -> bool:
    pending, seen = [node], {node}
    while pending and root not in seen:
        for value in pending.pop().inputs:
            if value is not None and not site.is_available(value) and value.node not in seen:
                seen.add(value.node)
                pending.append(value.node)
    return root in seen


def _inherit(old: Value, new: Value) -> None:
    """A new value takes over the name, and whatever was known only of the old one."""
    assert old.node is not None and new.node is not None
    if new.name is None:
        new.name, new.declared = old.name, old.declared
        new.node.name = new.node.name or (old.node.name if old.node.proto is None else old.node.proto.name)
    new.update(refined(old.facts, new.facts, new.node))


def refined(old: Facts, new: Facts, node: Node) -> Facts:
    """The better parts of two true descriptions of a result of `node`."""
    if old is new or new.constant is not None:
        return new
    if old.constant is not None or (new.kind == "tensor" and not new.dtype):
        return old
    shape = old.shape if new.shape is None else new.shape
    if old.shape is not None and new.shape is not None and old.shape != new.shape:
        born_here = set(node.symbols or ())
        shape = tuple(a if _is_better(a, b, born_here) else b for a, b in zip(old.shape, new.shape))
    contents = (
        new.contents if old.contents is None or (new.contents and None not in new.contents) else old.contents
    )
    bounds = new.bounds or old.bounds
    if (shape, contents, bounds) == new[1:4]:
        return new
    return new._replace(shape=shape, contents=contents, bounds=bounds)


def _is_better(old: int | Dim, new: int | Dim, born_here: set[Dim]) -> bool:
    if isinstance(new, int) or isinstance(old, int):
        return not isinstance(new, int)
    if new.is_inner:
        return not old.is_inner or not born_here.isdisjoint(new.symbols)
    return not old.is_inner and old.complexity < new.complexity
