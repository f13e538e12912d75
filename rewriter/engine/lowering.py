"""The last phase: what the target cannot run is spelled otherwise, by as many lowerings as that takes."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Mapping
from typing import Any

from ..errors import OptionError
from ..graph.bundle import Bundle
from ..graph.model import Model
from ..graph.nodes import Declined, Node, Value
from ..graph.protos import without_weights
from ..graph.types import PLACEHOLDER_NAMES
from ..operators import DIMS
from ..patterns.rule import Phase, Rule
from ..patterns.site import DRAFT, Site
from ..targets.kernels import MISSING_KERNELS
from .settings import Settings
from .steps import LIFT

Trail = tuple[tuple[Rule, str], ...]  # the rules that led to a draft, each with the operator that it lowered


def nodes_in_the_way(model: Model) -> dict[str, list[Node]]:
    """By what the target lacks of them."""
    found: dict[str, list[Node]] = {}
    for node in model.graph.walk() if model.target.has_gaps else ():
        if (gap := model.objection(node)) is not None:
            found.setdefault(gap, []).append(node)
    return found


def require_lowered(model: Model) -> None:
    if found := nodes_in_the_way(model):
        lines = (f"{gap}: {', '.join(repr(node.label) for node in nodes)}" for gap, nodes in found.items())
        where = f" at opset {model.final_opset}" if model.final_opset < model.opset else ""
        raise OptionError("\n  ".join([f"These nodes cannot be said exactly in another way{where}:", *lines]))


def with_named_dims(bundle: Bundle) -> Bundle:
    """A copy in which each dynamic dim of an input has a name, and those that had none a name of their own."""
    copy = without_weights(bundle)
    graph = copy.proto.graph
    taken = {
        dim.dim_param for info in (*graph.input, *graph.output) for dim in info.type.tensor_type.shape.dim
    }
    names = (name for number in itertools.count() if (name := f"size_{number}") not in taken)
    for info in graph.input:
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_value < 0 if dim.HasField("dim_value") else dim.dim_param in PLACEHOLDER_NAMES:
                dim.dim_param = next(names)
    return copy


def only_lowering(settings: Settings) -> Settings:
    """For a last pass, in which neither a rule nor the planning of dims can undo a lowering."""
    return dataclasses.replace(
        settings,
        custom=[rule for rule in settings.custom if rule.phase is Phase.LOWER],
        built_in=[rule for rule in settings.built_in if rule.phase is Phase.LOWER],
        skipped_steps={*settings.skipped_steps, LIFT},
        max_rewrites=math.inf,
        takes_preferences=True,
    )


def has_preferences(last_pass: Settings) -> bool:
    """Whether the caller or the target chose a spelling for nodes that would run as they are."""
    return bool(last_pass.custom) or any(rule.on_request for rule in last_pass.built_in)


class Lowerer:
    def __init__(self, site: Site, settings: Settings) -> None:
        self.site, self.settings = site, settings
        self.rules = [rule for rule in (*settings.custom, *settings.built_in) if rule.phase is Phase.LOWER]

    def asks_for(self, lowering: Rule, node: Node) -> bool:
        """Whether the target cannot run the node as it is, or it is time for a spelling that was chosen."""
        is_chosen = lowering.on_request or lowering in self.settings.custom
        return (is_chosen and self.settings.takes_preferences) or self.site.model.objection(node) is not None

    def completed(self, lowering: Rule, node: Node, result: Any, trail: Trail = ()) -> Any:
        """What a lowering returned, with the new nodes that the target lacks lowered in turn.

        Raises Declined if that leads nowhere. Drafts have not touched the graph, so the next rule can try.
        """
        trail, runnable = (*trail, (lowering, node.op)), dict[Value, Value]()
        if isinstance(result, Mapping):
            return {old: self._runnable(new, runnable, trail) for old, new in result.items()}
        if isinstance(result, list | tuple):
            return [self._runnable(new, runnable, trail) for new in result]
        return self._runnable(result, runnable, trail)

    def _runnable(self, result: Any, runnable: dict[Value, Value], trail: Trail) -> Any:
        pending = [result] if isinstance(result, Value) else []  # `commit` objects to anything else
        while pending:
            node = (value := pending[-1]).node
            if value in runnable or node is None or node.stamp != DRAFT or node.op == DIMS:
                runnable.setdefault(pending.pop(), value)
            elif value.facts.constant is not None:
                runnable[value] = self.site.model.constants.add(value.facts.constant)
            elif operands := [x for x in node.inputs if x is not None and x not in runnable]:
                pending += operands
            else:
                node.inputs = [x and runnable[x] for x in node.inputs]
                runnable.update(zip(node.outputs, self._lowered(node, trail)))
        return runnable[result] if isinstance(result, Value) else result

    def _lowered(self, draft: Node, trail: Trail) -> list[Value]:
        gap = self.site.model.objection(draft)
        if gap is None and draft.out.dtype not in MISSING_KERNELS.get(draft.op, ()):
            return draft.outputs
        for rule in self.rules:
            for variant in rule.variants if (rule, draft.op) not in trail else ():
                if type(arguments := variant.match(draft)) is list:
                    try:
                        result = self.completed(rule, draft, rule.function(*arguments), trail)
                    except Declined:
                        continue
                    if isinstance(result, Mapping):
                        result = [result.get(value) for value in draft.outputs]
                    results = result if isinstance(result, list) else [result]
                    if len(results) == len(draft.outputs) and all(isinstance(x, Value) for x in results):
                        return results
        raise Declined(f"the target lacks {gap or draft.op}")
