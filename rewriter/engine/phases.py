"""One round: lift the shape arithmetic, apply the rules until none applies, and plan the arithmetic anew."""

from __future__ import annotations

import numpy as np

from ..errors import RuleError
from ..patterns.rule import Phase, Rule
from ..patterns.site import ACTIVE_SITE, Site
from ..tracker import Tracker
from .budget import Budget
from .dispatch import Dispatch
from .editor import Editor, graphs
from .folding import Folder
from .lifting import Checkpoint
from .planning import plan_shape_arithmetic
from .report import Report
from .settings import Settings
from .sweep import Sweeper

MAX_SWEEPS = 50  # in one phase
MAX_REWRITES_PER_NODE = 100  # a loop that doubles the graph in each sweep would never reach MAX_SWEEPS


def improve(tracker: Tracker, editor: Editor, budget: Budget, settings: Settings, report: Report) -> bool:
    """Whether a rule fired or a node was saved. If not, the graph is as it was, and ready to be written."""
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
        with tracker.inside(model.graph), np.errstate(all="ignore"):  # rules check for NaN themselves
            return _improve(sweeper, phases)
    finally:
        ACTIVE_SITE.reset(token)


def _improve(sweeper: Sweeper, phases: dict[Rule, Phase]) -> bool:
    site, editor, report = sweeper.site, sweeper.editor, sweeper.report
    for node in site.model.graph.walk():
        node.heat, node.stamp = 1, 0
    _run_phase(sweeper, phases, Phase.FIRST, Phase.FIRST)
    sweeper.drop_output_copies()
    checkpoint = Checkpoint(site.model)
    tallies = report.hits.copy(), report.rewrites, editor.stored_bytes
    sweeper.lift()
    # Phases keep a late rule from hiding an early one's pattern. After the first round it is too late for that.
    for phase in (Phase.SIMPLIFY, Phase.FUSE, Phase.POLISH) if report.rounds == 1 else (Phase.POLISH,):
        _run_phase(sweeper, phases, phase, phase if report.rounds == 1 and phase > 1 else Phase.FIRST)
    # A node that was planned just as it stood is no hit.
    report.hits -= plan_shape_arithmetic(site, editor, sweeper.recipes)
    if sweeper.has_gained or sum(1 for _ in site.model.graph.walk()) < checkpoint.node_count:
        return True
    checkpoint.restore()
    report.hits, report.rewrites, editor.stored_bytes = tallies
    return False


def _run_phase(sweeper: Sweeper, phases: dict[Rule, Phase], phase: Phase, untried: Phase) -> None:
    """The rules from the phase `untried` on are new to the graph. Earlier ones are tried only near changes."""

    def dispatch(first: Phase) -> Dispatch:
        return Dispatch(tuple(rule for rule, own in phases.items() if first <= own <= phase), sweeper.present)

    active = dispatch(Phase.FIRST)
    if phase is Phase.FIRST and not active.root_ops:
        return
    sweeper.use(active, dispatch(untried))
    report, history = sweeper.report, []
    for _ in range(MAX_SWEEPS):
        history.append(report.hits.copy())
        if not sweeper.sweep() and (phase is Phase.FIRST or not sweeper.settle()):
            return
        # What the last phase misses far from any change, the next round finds.
        sweeper.use(active, dispatch(Phase.FUSE) if phase is Phase.FUSE else sweeper.no_rules)
        if report.rewrites - history[0].total() > MAX_REWRITES_PER_NODE * (report.nodes_before + 10):
            break
    looping = [rule for rule in phases if report.hits[rule.name] > history[len(history) // 2][rule.name]]
    if any(rule in sweeper.custom for rule in looping):
        raise RuleError(f"Rewriting does not end. In the loop: {', '.join(map(str, looping))}.")
    report.stop_reason = f"the limit of {len(history)} sweeps was reached"
