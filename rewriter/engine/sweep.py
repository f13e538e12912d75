"""Walks the graph in topological order. At each node: derive, take the engine's own steps, then try the rules."""

from __future__ import annotations

import functools
import time
import warnings
from typing import Any

from ..dims import TooComplexError, UnknownTruthError
from ..errors import RewriterError, RuleError
from ..graph.nodes import Declined, Graph, Node, Value
from ..operators import DIMS
from ..patterns.blame import describe_error
from ..patterns.rule import DoubtfulReplacement, FaultyReplacement, Phase, Rule
from ..patterns.site import Scope
from .commit import commit, refined
from .dispatch import Dispatch
from .lowering import Lowerer
from .settings import Rewrite
from .steps import Steps

MAX_GENERATIONS = 100  # how many rewrites may lie between a node and the original one that it stands for


class Sweeper:
    def __init__(self, steps: Steps) -> None:
        self.steps, self.site, self.editor, self.report = steps, steps.site, steps.editor, steps.report
        self.custom = set(steps.settings.custom)
        self.fuel, self.watcher = steps.settings.max_rewrites, steps.settings.watcher
        self._doubted: set[Rule] = set()
        graph = self.site.model.graph
        self.present = {node.op for node in graph.walk()} | {DIMS}
        self._lowerer = Lowerer(self.site, steps.settings)
        self._scopes = {graph: self.site.scope}
        self._dispatch = functools.cache(functools.partial(Dispatch, present=self.present))
        self._near = self._everywhere = self._dispatch(())

    def sweep(self, near_changes: tuple[Rule, ...] = (), everywhere: tuple[Rule, ...] = ()) -> bool:
        """Try the first rules on nodes that are new or near a change, the second on all others. Whether any changed."""
        self._near, self._everywhere = self._dispatch(near_changes), self._dispatch(everywhere)
        changes = self.editor.changes
        self.site.sweep += 1
        self._sweep_graph(self.site.model.graph)
        return self.editor.changes > changes

    def _sweep_graph(self, graph: Graph) -> None:
        site, sweep = self.site, self.site.sweep
        if sweep == 1:
            for value in graph.inputs:
                site.note_holder(value)
        self.steps.fold_inputs(graph)
        pending = graph.nodes[::-1]
        done = graph.nodes = []
        while pending:
            node = pending.pop()
            if node.graph is None:
                continue
            if node.heat or node.subgraphs:
                new_nodes = self._visit(node)
            elif node.op in self._everywhere.root_ops and node.outputs and not node.is_faulty:
                new_nodes = self._try_rules(node, self._everywhere)
            else:
                new_nodes = None
            if new_nodes is None:
                if not node.stamp:
                    for value in node.outputs:
                        site.note_holder(value)
                node.stamp = sweep
                done.append(node)
            else:
                pending.append(node)
                pending += reversed(new_nodes)
        graph.exit.stamp = sweep

    def _visit(self, node: Node) -> list[Node] | None:
        """None if the node stays as it is. Otherwise the nodes that have to be visited ahead of what is left of it."""
        heat, node.heat = node.heat, 0
        if not node.outputs:
            return None
        if node.subgraphs:
            if (new_nodes := self._visit_subgraphs(node)) is not None:
                return new_nodes
            if not heat:
                return self._try_rules(node, self._everywhere)
        elif node.op != DIMS:
            if not node.derived_at:
                self._derive_again(node)
            if node.is_faulty:
                return None
        if (new_nodes := self.steps.apply(node)) is not None:
            return new_nodes
        is_of_interest = node.op in self._near.root_ops or self.watcher
        if (
            is_of_interest
            and node.op != DIMS
            and (new_nodes := self._try_rules(node, self._near)) is not None
        ):
            return new_nodes
        if heat > 1:
            for value in node.outputs:
                for user, _ in value.uses:
                    if user.heat < heat:
                        user.heat = heat - 1
        return None

    def _derive_again(self, node: Node) -> None:
        for value, facts in zip(node.outputs, self.site.tracker.derive(node)):
            if value.update(refined(value.facts, facts, node)):
                self.site.note_holder(value)
                for user, _ in value.uses:
                    user.heat = self.editor.reach

    def _visit_subgraphs(self, node: Node) -> list[Node] | None:
        site = self.site
        if node.op == "If" and (inlined := self.steps.simplify_if(node)) is not None:
            return inlined
        outer = site.scope
        for subgraph in node.subgraphs.values():
            if subgraph.is_faulty:  # if its fault became plain to see, runtimes would refuse the whole model
                continue
            site.scope = self._scopes.get(subgraph) or self._scopes.setdefault(
                subgraph, Scope(subgraph, outer)
            )
            site.open_graphs.add(subgraph)
            with site.tracker.inside(subgraph, may_not_run=True):
                self._sweep_graph(subgraph)
            site.open_graphs.remove(subgraph)
        site.scope = outer
        if node.op == "Loop":
            self.steps.trim_loop(node)
        return None

    def _try_rules(self, node: Node, dispatch: Dispatch) -> list[Node] | None:
        if self.watcher:
            self.watcher(node, None, None)
        for rule, variant in dispatch.candidates(node):
            arguments = variant.match(node)
            if type(arguments) is not list or self.report.rewrites >= self.fuel:
                continue
            if rule.phase is Phase.LOWER and not self._lowerer.asks_for(rule, node):
                continue
            start = time.perf_counter()
            try:
                if (result := rule.function(*arguments)) is not None:
                    return self._commit(rule, node, result)
                if self.watcher:
                    self.watcher(node, rule, Declined("the rule returned None"))
            except Declined as refusal:
                if isinstance(refusal, FaultyReplacement) and rule in self.custom:
                    raise RuleError(f"The {rule} is faulty at {node}: {refusal}.") from None
                if isinstance(refusal, DoubtfulReplacement) and rule in self.custom:
                    self._warn_once(rule, f"The {rule} is declined at {node}: {refusal}.")
                if self.watcher:
                    self.watcher(node, rule, refusal)
            except TooComplexError as error:
                if isinstance(error, UnknownTruthError) and rule in self.custom:
                    raise RuleError(f"The {rule} failed at {node}: {error}.") from error
            except RewriterError:
                raise
            except Exception as error:
                cause = describe_error(error, rule.location)
                raise RuleError(f"The {rule} failed at {node}: {cause}") from error
            finally:
                self.report.seconds[rule.name] += time.perf_counter() - start
        return None

    def _warn_once(self, rule: Rule, message: str) -> None:
        if rule not in self._doubted:
            self._doubted.add(rule)
            warnings.warn(message, stacklevel=1)

    def _has_been_undone(self, rule: Rule, node: Node) -> bool:
        """Whether this rule and a custom one have taken turns on the node. The user's spelling then stands."""
        return node.origin.count(rule) > 1 and any(node.origin.count(each) > 1 for each in self.custom)

    def _commit(self, rule: Rule, node: Node, result: Any) -> list[Node]:
        origin = (*node.origin, rule)
        if len(origin) > MAX_GENERATIONS:
            looping = sorted(set(origin[-MAX_GENERATIONS // 2 :]), key=lambda each: each.name)
            if any(each in self.custom for each in looping):
                raise RuleError(
                    f"Rewriting does not end at {node}. In the loop: {', '.join(map(str, looping))}."
                )
            self.report.stop_reason = f"{', '.join(each.name for each in looping)} kept rewriting one node"
            raise Declined("the node has been rewritten too often")
        is_custom = rule in self.custom
        if not is_custom and rule in node.origin and self._has_been_undone(rule, node):
            raise Declined("a custom rule undoes this one")
        if rule.phase is Phase.LOWER:
            result = self._lowerer.completed(rule, node, result)
        new_nodes = commit(node, result, self.site, self.editor, self.steps.folder.budget, origin, is_custom)
        self.steps.spend(rule.name, node)
        if self.watcher:
            self.watcher(node, rule, Rewrite(result, new_nodes))
        if isinstance(result, Value) and result.op == DIMS:
            self.steps.recipes.note(node, self.site.scope.graph, rule.name)
        if any(new.op not in self.present for new in new_nodes):
            self.present.update(new.op for new in new_nodes)
            self._dispatch.cache_clear()
            self._near.refresh()
            self._everywhere.refresh()
        return new_nodes
