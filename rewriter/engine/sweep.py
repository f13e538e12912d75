"""Walks the graph in topological order. At each node: derive, fold, merge, then try the rules."""

from __future__ import annotations

import time
from typing import Any

from ..dims import TooComplexError
from ..errors import RewriterError, RuleError
from ..graph.nodes import Declined, Graph, Node, Value
from ..operators import COMMUTATIVE, DIMS
from ..patterns.blame import describe_error
from ..patterns.rule import FaultyReplacement, Rule
from ..patterns.site import DRAFT, Scope, Site
from .budget import Budget
from .commit import commit, refined
from .dispatch import Dispatch
from .editor import Editor, graphs
from .folding import Folder
from .lifting import Recipes, computes_dims
from .report import Report
from .settings import Settings

FOLD, MERGE, INLINE, LIFT = STEPS = (
    "fold_constants",
    "merge_duplicates",
    "inline_branches",
    "reuse_known_dims",
)
DROP_COPY = "drop_identity"  # the rule whose work the writer undoes where an output needs a node of its own
_SYMMETRIC = COMMUTATIVE - {"Max", "Min"}  # whose result for 0.0 and -0.0 depends on the order
MAX_GENERATIONS = 100  # how many rewrites may lie between a node and the original one that it stands for


class Sweeper:
    def __init__(
        self,
        site: Site,
        editor: Editor,
        folder: Folder,
        budget: Budget,
        report: Report,
        settings: Settings,
    ) -> None:
        self.site, self.editor, self.folder, self.budget, self.report = site, editor, folder, budget, report
        self.custom = set(settings.custom)
        self.folds, self.merges, self.inlines, self.may_lift = (
            s not in settings.skipped_steps for s in STEPS
        )
        self.drops_copies = any(rule.name == DROP_COPY for rule in settings.built_in)
        self.lifts = False  # until the rules that want the graph as it was exported have had their turn
        self.has_gained = False  # by more than what planning and writing may undo
        self.fuel = settings.max_rewrites
        self.watcher = settings.watcher
        self.recipes = Recipes()
        self._passed: list[tuple[Node, Graph]] | None = None
        self.present = {node.op for node in site.model.graph.walk()} | {DIMS}
        self._scopes = {site.model.graph: site.scope}
        self._near = self._everywhere = self.no_rules = Dispatch((), self.present)

    def use(self, near_changes: Dispatch, everywhere: Dispatch) -> None:
        """Choose the rules for nodes that are new or downstream of a change, and those for all other nodes."""
        self._near, self._everywhere = near_changes, everywhere

    def sweep(self) -> bool:
        """Whether anything changed."""
        changes = self.editor.changes
        self.site.sweep += 1
        self._sweep_graph(self.site.model.graph)
        return self.editor.changes > changes

    def drop_output_copies(self) -> None:
        """Bypass the Identity nodes that give outputs, which may be those that an earlier run wrote."""
        for graph in graphs(self.site.model.graph) if self.drops_copies else ():
            for value in graph.outputs[:]:
                if value.op == "Identity" and value.uses and value.facts.kind == "tensor":
                    self._replace(DROP_COPY, value.producer, [(value, value.producer.inputs[0])])

    def lift(self) -> None:
        """A sweep without rules, after which placeholders stand for the arithmetic on dims."""
        self.lifts = self.may_lift
        for node in self.site.model.graph.walk() if self.site.sweep else ():
            node.heat = 1
        self.use(self.no_rules, self.no_rules)
        # Most of it only feeds more of it. Such nodes are passed over, and go with their users.
        passed = self._passed = []
        self.sweep()
        self._passed = None
        for node, graph in passed:
            if node.graph is not None:
                node.heat = 1
            elif node.out.facts.constant is not None:
                self._spend(FOLD, node)
            elif self._spend(LIFT, node):
                self.recipes.note(node, graph, LIFT)
        if any(node.graph for node, _ in passed):
            self.sweep()

    def settle(self) -> bool:
        """Fold the constants that were left for the end. Whether there were any."""
        groups = self.folder.settle() if self.folds else []
        return any([self._replace(FOLD, pairs[0][0].node, pairs) for pairs in groups])  # type: ignore[arg-type]  # noqa: C419

    def _sweep_graph(self, graph: Graph) -> None:
        site, sweep = self.site, self.site.sweep
        if sweep == 1:
            for value in graph.inputs:
                site.note_holder(value)
        for value in graph.inputs if self.folds else ():
            if value.facts.constant is not None and value.uses:  # a loop carries it unchanged
                self._replace(FOLD, graph.exit, [(value, site.model.constants.add(value.facts.constant))])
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
            facts = node.outputs[0].facts
            if (facts.contents is not None or facts.constant is not None) and self._is_known(node):
                users = (user for value in node.outputs for user, _ in value.uses)
                if self._passed is not None and all(map(self._is_known, users)):
                    self._passed.append((node, self.site.scope.graph))
                    return None
                if facts.constant is None and (new_nodes := self._lift(node)) is not None:
                    return new_nodes
        if (self.folds and self._fold(node)) or (node.operator.is_pure and self.merges and self._merge(node)):
            return []
        if node.op == DIMS:
            self.site.scope.integers[node.out.facts[:3]] = node.out
        elif node.op in self._near.root_ops or self.watcher:
            if (new_nodes := self._try_rules(node, self._near)) is not None:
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
        branch = site.tracker.taken_branches.get(node)
        if branch is not None and not branch.opaque and self.inlines and self._spend(INLINE, node):
            moved = [inner for inner in branch.nodes if inner.graph is not None]
            for inner in moved:
                inner.graph = node.graph
            self.editor.replace(list(zip(node.outputs, branch.outputs)))
            return moved
        if node.op == "If" and len(used := [i for i, v in enumerate(node.outputs) if v.uses]) < len(
            node.outputs
        ):
            self.editor.keep_results(node, used)
            self.has_gained = True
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
        return None

    def _is_known(self, node: Node) -> bool:
        """Whether the facts alone say what the node gives, so that a constant or a placeholder takes its place."""
        if len(node.outputs) == 1 and node.outputs[0].facts.constant is not None:
            return self.folds
        return self.lifts and computes_dims(node)

    def _lift(self, node: Node) -> list[Node] | None:
        try:
            pairs = [(old, self.site.integers(*old.facts[:3])) for old in node.outputs if old.uses]  # type: ignore[arg-type]
        except Declined:
            return None
        if not self._spend(LIFT, node):
            return None
        placeholders = [new.node for _, new in pairs if new.node is not None and new.node.stamp == DRAFT]
        for placeholder in placeholders:
            self.editor.insert(placeholder, self.site.scope.graph)
        self.recipes.note(node, self.site.scope.graph, LIFT)
        self.editor.replace(pairs)
        return placeholders

    def _fold(self, node: Node) -> bool:
        constants = self.site.model.constants
        pairs = [(v, constants.add(v.facts.constant)) for v in node.outputs if v.facts.constant and v.uses]
        if not pairs and node.operator.is_pure and node.op != DIMS:
            for value in node.inputs:
                if value is not None and value.tensor is None:
                    return False
            pairs = self.folder.fold(node) or []
        return bool(pairs) and self._replace(FOLD, node, pairs)

    def _merge(self, node: Node) -> bool:
        key = _identity(node)
        scope: Scope | None = self.site.scope
        while scope is not None:
            twin = scope.nodes.get(key)
            if twin is not None and twin is not node and twin.graph is not None and _identity(twin) == key:
                if not self.site.is_available(twin.out):
                    twin.heat = twin.heat or 1  # it comes later, and will find this node
                elif all(new.name != "" or not old.uses for old, new in zip(node.outputs, twin.outputs)):
                    if self._has_identity_for(node) or not _feeds_exit(node):
                        return self._replace(MERGE, node, list(zip(node.outputs, twin.outputs)))
            scope = scope.outer
        self.site.scope.nodes[key] = node
        return False

    def _has_identity_for(self, node: Node) -> bool:
        """An output that is also another value is written with an Identity, if the model's opsets have one."""
        return "" in self.site.model.opsets and all(value.facts.kind == "tensor" for value in node.outputs)

    def _replace(self, step: str, node: Node, pairs: list[tuple[Value, Value]]) -> bool:
        if not self._spend(step, node):
            return False
        for old, new in pairs:
            if new.name is None and new.node is None:
                new.name = old.name
        self.editor.replace(pairs)
        return True

    def _spend(self, name: str, node: Node) -> bool:
        """Count a rewrite, unless the caller's limit on their number is reached."""
        report = self.report
        if report.rewrites >= self.fuel:
            report.stop_reason = "the limit on rewrites was reached"
            return False
        report.rewrites += 1
        report.hits[name] += 1
        self.has_gained |= name is not LIFT and not (node.op == "Identity" and _feeds_exit(node))
        if report.rewrites == self.fuel:
            report.last_rewrite = (name, str(node))
        return True

    def _try_rules(self, node: Node, dispatch: Dispatch) -> list[Node] | None:
        if self.watcher:
            self.watcher(node, None, None)
        for rule, variant in dispatch.candidates(node):
            arguments = variant.match(node)
            if type(arguments) is not list or self.report.rewrites >= self.fuel:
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
                if self.watcher:
                    self.watcher(node, rule, refusal)
            except TooComplexError:
                pass
            except RewriterError:
                raise
            except Exception as error:
                cause = describe_error(error, rule.location)
                raise RuleError(f"The {rule} failed at {node}: {cause}") from error
            finally:
                self.report.seconds[rule.name] += time.perf_counter() - start
        return None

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
        new_nodes = commit(node, result, self.site, self.editor, self.budget, origin)
        self._spend(rule.name, node)
        if isinstance(result, Value) and result.op == DIMS:
            self.recipes.note(node, self.site.scope.graph, rule.name)
        if any(new.op not in self.present for new in new_nodes):
            self.present.update(new.op for new in new_nodes)
            self._near.refresh()
            self._everywhere.refresh()
        return new_nodes


def _identity(node: Node) -> tuple[Any, ...]:
    if len(node.inputs) == 2 and node.op in _SYMMETRIC:
        return node.operator, frozenset(node.inputs)
    return node.operator, len(node.outputs), *node.inputs


def _feeds_exit(node: Node) -> bool:
    return any(not user.outputs for value in node.outputs for user, _ in value.uses)
