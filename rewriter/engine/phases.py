"""Applies the rules, phase by phase, until none applies, and then plans the shape arithmetic."""

from __future__ import annotations

from ..errors import RuleError
from ..patterns.rule import Phase, Rule
from ..patterns.site import ACTIVE_SITE, Site
from ..tracker import Tracker
from .budget import Budget
from .dispatch import Dispatch
from .editor import Editor, graphs
from .folding import Folder
from .planning import plan_shape_arithmetic
from .report import Report
from .settings import Settings
from .sweep import Sweeper

MAX_SWEEPS = 50  # in one phase
MAX_REWRITES_PER_NODE = 100  # a loop that doubles the graph in each sweep would never reach MAX_SWEEPS


def rewrite(tracker: Tracker, editor: Editor, budget: Budget, settings: Settings, report: Report) -> bool:
    """Returns whether the tracker could now find out more than it has."""
    model = tracker.model
    for graph in graphs(model.graph):
        graph.knowledge.is_learning = False
    site = Site(model, tracker)
    folder = Folder(model, editor, budget, settings.fold_limit)
    sweeper = Sweeper(site, editor, folder, budget, report, settings)
    phases = {rule: Phase.SIMPLIFY if rule.phase is None else rule.phase for rule in settings.built_in}
    phases = {rule: rule.phase or Phase.FIRST for rule in settings.custom} | phases
    token = ACTIVE_SITE.set(site)
    try:
        with tracker.inside(model.graph):
            for node in model.graph.walk():
                node.heat, node.stamp = 1, 0
            for phase in sorted({Phase.SIMPLIFY, *phases.values()}):
                _run_phase(sweeper, phases, phase)
            # A node that was planned just as it stood is no hit.
            report.hits -= plan_shape_arithmetic(site, editor, sweeper.recipes)
    finally:
        ACTIVE_SITE.reset(token)
    return site.facts_are_stale


def _run_phase(sweeper: Sweeper, phases: dict[Rule, Phase], phase: Phase) -> None:
    def dispatch(first: Phase) -> Dispatch:
        return Dispatch(tuple(rule for rule, own in phases.items() if first <= own <= phase), sweeper.present)

    active, deep = dispatch(Phase.FIRST), dispatch(Phase.FUSE)
    if phase is Phase.FIRST and not active.root_ops:
        return
    sweeper.use(active, deep if phase is Phase.FUSE else active)
    report, history = sweeper.report, []
    for _ in range(MAX_SWEEPS):
        history.append(report.hits.copy())
        if not sweeper.sweep() and (phase is Phase.FIRST or not sweeper.settle()):
            return
        # Some rules look at a node's users, so only a quiet sweep of all rules proves the fixed point.
        sweeper.use(active, active if phase is Phase.POLISH else deep)
        if report.rewrites - history[0].total() > MAX_REWRITES_PER_NODE * (report.nodes_before + 10):
            break
    looping = [rule for rule in phases if report.hits[rule.name] > history[len(history) // 2][rule.name]]
    if any(rule in sweeper.custom for rule in looping):
        raise RuleError(f"Rewriting does not end. In the loop: {', '.join(map(str, looping))}.")
    report.stop_reason = f"the limit of {len(history)} sweeps was reached"
