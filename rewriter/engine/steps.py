"""The rewrites that are no rules: folding, merging, inlining branches and lifting. All rewrites are counted here."""

from __future__ import annotations

from collections.abc import Hashable

from ..graph.nodes import Declined, Graph, Node, Value
from ..operators import COMMUTATIVE, DIMS
from ..patterns.site import DRAFT, Scope, Site
from .editor import Editor, graphs
from .folding import Folder
from .lifting import Recipes, computes_dims, key_of
from .loops import LoopTrimmer
from .report import Report
from .settings import Settings

FOLD, MERGE, INLINE, LIFT, TRIM = STEPS = (
    "fold_constants",
    "merge_duplicates",
    "inline_branches",
    "reuse_known_dims",
    "trim_loops",
)
DROP_COPY = "drop_identity"  # the rule whose work the writer undoes where an output needs a node of its own
_SYMMETRIC = COMMUTATIVE - {"Max", "Min"}  # whose result for 0.0 and -0.0 depends on the order


class Steps:
    def __init__(
        self, site: Site, editor: Editor, folder: Folder, report: Report, settings: Settings
    ) -> None:
        self.site, self.editor, self.folder, self.report, self.settings = (
            site,
            editor,
            folder,
            report,
            settings,
        )
        self.folds, self.merges, self.inlines, self.trims = (
            s not in settings.skipped_steps for s in (FOLD, MERGE, INLINE, TRIM)
        )
        self.lifts = False  # until the rules that want the graph as it was exported have had their turn
        self.has_gained = False  # by more than what planning and writing may undo
        self.recipes = Recipes()
        self._passed: list[tuple[Node, Graph]] | None = None

    def spend(self, name: str, node: Node) -> bool:
        """Count a rewrite, unless the caller's limit on their number is reached."""
        report, limit = self.report, self.settings.max_rewrites
        if report.rewrites >= limit:
            report.stop_reason = "the limit on rewrites was reached"
            return False
        report.rewrites += 1
        report.hits[name] += 1
        is_planned = name is LIFT or (name is MERGE and computes_dims(node))
        may_come_back = is_planned or (node.op == "Identity" and _feeds_exit(node))
        self.has_gained |= not may_come_back
        if report.rewrites == limit:
            report.last_rewrite = (name, str(node))
        return True

    def apply(self, node: Node) -> list[Node] | None:
        """None if the node stays. Otherwise the new nodes, which belong ahead of it."""
        facts = node.outputs[0].facts
        if (facts.contents is not None or facts.constant is not None) and self._is_known(node):
            users = (user for value in node.outputs for user, _ in value.uses)
            if self._passed is not None and all(map(self._is_known, users)):
                self._passed.append((node, self.site.scope.graph))
                return None
            if facts.constant is None and (placeholders := self._lift(node)) is not None:
                return placeholders
        if (self.folds and self._fold(node)) or (node.operator.is_pure and self.merges and self._merge(node)):
            return []
        if node.op == DIMS:
            self.site.scope.integers[key_of(node.out)] = node.out
        return None

    def begin_lifting(self) -> None:
        """Most shape arithmetic only feeds more of it. Such nodes are now passed over, and go with their users."""
        self.lifts, self._passed = LIFT not in self.settings.skipped_steps, []

    def end_lifting(self) -> bool:
        """Whether a node that was passed over is still there, and waits for the next sweep."""
        passed, self._passed = self._passed or [], None
        for node, graph in passed:
            if node.graph is not None:
                node.heat = 1
            elif node.out.facts.constant is not None:
                self.spend(FOLD, node)
            elif self.spend(LIFT, node):
                self.recipes.note(node, graph, LIFT)
        return any(node.graph for node, _ in passed)

    def drop_output_copies(self) -> None:
        """Bypass the Identity nodes that give outputs, which may be those that an earlier run wrote."""
        outputs = [value for graph in graphs(self.site.model.graph) for value in graph.outputs]
        copies = [value for value in outputs if value.op == "Identity" and value.facts.kind == "tensor"]
        if copies and any(rule.name == DROP_COPY for rule in self.settings.built_in):
            for value in copies:
                if value.uses:
                    source = value.producer.inputs[0]
                    was_declared = source.declared is not None
                    self._replace(DROP_COPY, value.producer, [(value, source)])
                    # The output's stored type may be all that can be known of an unknown operator's result.
                    self.has_gained |= source.facts.shape is None and bool(source.declared) != was_declared

    def fold_inputs(self, graph: Graph) -> None:
        """A body's input is constant if the loop carries a constant unchanged."""
        for value in graph.inputs if self.folds else ():
            if value.facts.constant is not None and value.uses:
                self._replace(
                    FOLD, graph.exit, [(value, self.site.model.constants.add(value.facts.constant))]
                )

    def fold_the_rest(self) -> bool:
        """Fold the constants that were left for the end. Whether there were any."""
        groups = self.folder.settle() if self.folds else []
        return sum(self._replace(FOLD, pairs[0][0].producer, pairs) for pairs in groups) > 0

    def simplify_if(self, node: Node) -> list[Node] | None:
        """Inline the one branch that can be taken, and give its nodes. Or else drop the unused results."""
        branch = self.site.tracker.taken_branches.get(node)
        if branch is not None and not branch.opaque and self.inlines and self.spend(INLINE, node):
            moved = [inner for inner in branch.nodes if inner.graph is not None]
            for inner in moved:
                inner.graph = node.graph
            self.editor.replace(list(zip(node.outputs, branch.outputs)))
            return moved
        used = [index for index, value in enumerate(node.outputs) if value.uses]
        if len(used) < len(node.outputs):
            self.editor.keep_results(node, used)
            self.has_gained = True
        return None

    def trim_loop(self, node: Node) -> None:
        """Stop carrying what never changes or is never read, and testing what the limit on trips says."""
        while self.trims and not node.is_faulty and not node.subgraphs["body"].is_faulty:
            step = LoopTrimmer(node, self.site.model, self.editor).next_step()
            if step is None or not self.spend(TRIM, node):
                return
            step()

    def _is_known(self, node: Node) -> bool:
        """Whether the facts alone say what the node gives, so that a constant or a placeholder takes its place."""
        if len(node.outputs) == 1 and node.outputs[0].facts.constant is not None:
            return self.folds
        return self.lifts and computes_dims(node)

    def _lift(self, node: Node) -> list[Node] | None:
        try:
            pairs = [(old, self.site.integers(*key_of(old))) for old in node.outputs if old.uses]
        except Declined:
            return None
        if not self.spend(LIFT, node):
            return None
        placeholders = [new.node for _, new in pairs if new.node is not None and new.node.stamp == DRAFT]
        for placeholder in placeholders:
            self.editor.insert(placeholder, self.site.scope.graph)
        self.recipes.note(node, self.site.scope.graph, LIFT)
        self.editor.replace(pairs)
        return placeholders

    def _fold(self, node: Node) -> bool:
        pairs = []
        for value in node.outputs:
            if value.facts.constant is not None and value.uses:
                pairs.append((value, self.site.model.constants.add(value.facts.constant)))
        if not pairs and node.operator.is_pure and node.op != DIMS:
            for operand in node.inputs:
                if operand is not None and operand.tensor is None:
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
                elif all(map(self._can_stand_in, node.outputs, twin.outputs)):
                    if self._has_identity_for(node) or not _feeds_exit(node):
                        return self._replace(MERGE, node, list(zip(node.outputs, twin.outputs)))
            scope = scope.outer
        self.site.scope.nodes[key] = node
        return False

    def _can_stand_in(self, old: Value, new: Value) -> bool:
        return not old.uses or (new.name != "" and not self.editor.would_share_memory(old, new))

    def _has_identity_for(self, node: Node) -> bool:
        """An output that is also another value is written with an Identity, if the model's opsets have one."""
        return "" in self.site.model.opsets and all(value.facts.kind == "tensor" for value in node.outputs)

    def _replace(self, step: str, node: Node, pairs: list[tuple[Value, Value]]) -> bool:
        if not self.spend(step, node):
            return False
        for old, new in pairs:
            if new.name is None and new.node is None:
                new.name = old.name
        self.editor.replace(pairs)
        return True


def _identity(node: Node) -> Hashable:
    if len(node.inputs) == 2 and node.op in _SYMMETRIC:
        return node.operator, frozenset(node.inputs)
    return node.operator, len(node.outputs), *node.inputs


def _feeds_exit(node: Node) -> bool:
    return any(not user.outputs for value in node.outputs for user, _ in value.uses)
