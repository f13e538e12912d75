"""onnxscript's rewrite rules as ours."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from onnxscript.rewriter import _pattern_ir as patterns
from onnxscript.rewriter.pattern import MatchingTracer, RewriteRule, RewriteRuleClassBase, RewriteRuleSet

from ..errors import RuleError
from ..graph.nodes import Declined, Node, Value
from ..patterns import Rule
from ..patterns.blame import describe_error, location_of
from ..patterns.domains import numbered
from ..patterns.matcher import Variant
from ..patterns.parser import ANY, Call
from .bridge import bridging
from .mirror import Mirror
from .neighbourhood import Neighbourhood, alternatives

Replacement = dict[Value, Value]


def adapt_all(entries: Sequence[tuple[object, str | None, ModuleType | None]], taken: set[str]) -> list[Any]:
    """Our own items as they are, and onnxscript's as rules. Each entry has its variable and its module."""
    taken.update(thing.name for thing, _, _ in entries if isinstance(thing, Rule))
    in_use = {
        type(_owner(rule)) for thing, _, _ in entries if not isinstance(thing, type) for rule in _made(thing)
    }
    variables = {thing: variable for thing, variable, _ in reversed(entries)}
    # `commute` makes copies of a rule that share its replacement. They are one rule here.
    families: dict[object, list[RewriteRule]] = {}
    for thing, _, module in entries:
        if not isinstance(thing, type | RewriteRule | RewriteRuleSet | RewriteRuleClassBase):
            families[thing] = []
        elif not isinstance(thing, type) or module is None or _is_unused_class(thing, module, in_use):
            for rule in _made(thing) or [_instantiate(thing)]:
                if rule not in (family := families.setdefault(rule._replacement_pattern, [])):
                    family.append(rule)
    return [
        _adapt(family, variables.get(family[0]), taken) if family else key for key, family in families.items()
    ]


def _made(thing: object) -> list[RewriteRule]:
    return (
        list(thing)
        if isinstance(thing, RewriteRuleSet)
        else [thing]
        if isinstance(thing, RewriteRule)
        else []
    )


def _owner(rule: RewriteRule) -> object:
    return getattr(rule._replacement_pattern._function, "__self__", None)


def _is_unused_class(kind: type, module: ModuleType, in_use: set[type]) -> bool:
    """Whether a class at a plugin's top level is a rule itself, and not a base or a mould for others."""
    if kind.__module__ != module.__name__ or inspect.isabstract(kind) or kind.__name__.startswith("_"):
        return False
    return kind not in in_use and not kind.__subclasses__()


def _instantiate(thing: Any) -> RewriteRule:
    """The rule of a RewriteRuleClassBase, given as a class or as an instance."""
    try:
        if not isinstance(thing, RewriteRuleClassBase):
            return thing.rule()
        return RewriteRule(
            thing.pattern,
            thing.rewrite,
            thing.check,
            name=thing.name,
            remove_nodes=thing.remove_nodes,
            graph_pre_visitor=thing.setup,
            graph_post_visitor=thing.cleanup,
            as_function=thing.as_function,
        )
    except Exception as error:
        location = location_of(thing.pattern)
        raise RuleError(
            f"The rule class at {location} is faulty: {describe_error(error, location)}"
        ) from error


def _adapt(family: list[RewriteRule], variable: str | None, taken: set[str]) -> Rule:
    first = family[0]
    function = first._replacement_pattern._function
    location = location_of(function)
    stem = first.name or variable or getattr(function, "__name__", "rule").strip("<>")
    taken.add(name := next(name for name in numbered(stem) if name not in taken))

    @bridging()
    def propose(outs: list[Value]) -> Replacement:
        node, refusals = outs[0].node, []
        assert node is not None
        for rule in family:
            try:
                return _propose(rule, node)
            except Declined as refusal:
                refusals.append(refusal)
        raise max(refusals, key=lambda refusal: isinstance(refusal, _Rejected))

    pattern = first._target_pattern
    keys = frozenset(key for root in _result_nodes(pattern) for key in _keys(root))
    variant = Variant(Call(keys, (), rest="_"), {"outs": list[Value]})
    variant.depth = max(_depth(result, {}) for result in pattern.outputs)
    summary = ((_owner(first) or function).__doc__ or "").strip().partition("\n")[0]
    group = Path(location.rpartition(":")[0]).stem
    text = f"({' | '.join(sorted(key for key in keys if not key.startswith('::')))})(...)"
    return Rule(name, group, summary, (text,), None, propose, [variant], location, first.as_function)


def _result_nodes(pattern: patterns.GraphPattern) -> list[patterns.NodePattern]:
    """The engine replaces a node and later ones, so a rule is tried at each node whose result it replaces."""
    results = (choice for result in pattern.outputs for choice in alternatives(result) or [result])
    return list(dict.fromkeys(node for result in results if (node := result.producer()) is not None))


def _keys(pattern: patterns.NodePattern) -> Iterable[str]:
    if not all(isinstance(part, patterns.StringConstantPattern) for part in (pattern.op, pattern.domain)):
        return [ANY]
    key = f"{pattern.domain}::{pattern.op}"  # with an empty domain, an operator that onnx does not know
    return key, key.removeprefix("::")


def _depth(pattern: patterns.ValuePattern | None, known: dict[object, int]) -> int:
    if pattern is not None and pattern not in known:
        producer = pattern.producer()
        below = alternatives(pattern) if producer is None else producer.inputs
        known[pattern] = (producer is not None) + max((_depth(part, known) for part in below), default=0)
    return known.get(pattern, 0)


class _Rejected(Declined):
    """By onnxscript itself, which is a nearer miss than another operator."""


class _Reasons(MatchingTracer):
    """Keeps why the last match failed."""

    reason = ""

    def log(self, rule: Any, container: Any, node: Any, match_result: Any, status: Any) -> None:
        self.reason = match_result.reason


def _propose(rule: RewriteRule, node: Node) -> Replacement:
    refusal = Declined("the pattern's other results were not found")
    around, anchors = _surroundings(rule._target_pattern, node)
    for anchor in anchors:
        try:
            return _try_in_mirror(rule, around, anchor, node)
        except _Rejected as rejection:
            refusal = rejection
    raise refusal


def _surroundings(pattern: patterns.GraphPattern, node: Node) -> tuple[Neighbourhood, list[Node]]:
    """The nodes to mirror, and those of them at which onnxscript could start its match."""
    around, first = Neighbourhood(), pattern.output_nodes[0]
    if len(results := _result_nodes(pattern)) == 1:
        around.add(first, node)
        anchors = [node]
    elif [result for result in results if around.fits(result, node)]:
        fitting = [
            (r, n) for n in around.downstream(pattern) for r in pattern.output_nodes if around.fits(r, n)
        ]
        anchors = [candidate for result, candidate in fitting if result is first]
    else:
        raise Declined("the node's operands fit none of the pattern's results")
    around.widen(2 * len(pattern) + 2)
    return around, anchors


def _try_in_mirror(rule: RewriteRule, around: Neighbourhood, anchor: Node, node: Node) -> Replacement:
    # For its other results onnxscript takes the first nodes that fit, so the anchor goes last.
    mirror = Mirror(sorted(around.nodes, key=lambda n: (n is anchor, n is not node)), around.constant_nodes)
    reasons = _Reasons()
    # To the rule each mirror is a graph of its own, so it keeps no value of one for the next.
    if rule.graph_pre_visitor:
        rule.graph_pre_visitor()
    proposal = rule.try_rewrite(mirror.model, mirror.graph, mirror.nodes[anchor], tracer=reasons)
    if rule.graph_post_visitor:
        rule.graph_post_visitor()
    if proposal is None:
        raise _Rejected(reasons.reason or "the match failed")
    olds = [mirror.original(value) for value in proposal.match.outputs]
    if all(old.node is not node for old in olds):
        raise _Rejected("the match does not include this node")
    return dict(zip(olds, mirror.translate(proposal.new_nodes, proposal.new_outputs)))
