"""One round: lift the shape arithmetic, apply the rules until none applies, and plan the arithmetic anew."""

from __future__ import annotations

import functools
import itertools
from typing import TypeAlias

import numpy as np

from ..errors import RuleError
from ..patterns.rule import Phase, Rule
from ..patterns.site import ACTIVE_SITE, Site
from ..tracker import Tracker
from .budget import Budget
from .dispatch import Dispatch
from .editor import Editor, graphs
from .folding import Folder
from .lifting import Checkpoint, computes_dims
from .pinned import pinned_views
from .planning import plan_shape_arithmetic
from .report import Report
from .settings import Settings
from .steps import Steps
from .sweep import Sweeper

Rules: TypeAlias = tuple[Rule, ...]
Schedule: TypeAlias = dict[tuple[Phase, Phase], Rules]  # the rules from one phase up to another
MAX_SWEEPS = 50  # in one phase
MAX_REWRITES_PER_NODE = 100  # a loop that doubles the graph in each sweep would never reach MAX_SWEEPS


def improve(
    tracker: Tracker, editor: Editor, budget: Budget, settings: Settings, report: Report, last: Phase
) -> bool:
    """Whether a rule fired or a node was saved. If not, the graph is as it was, and ready to be written.

    The rules of the phases up to `last` take part.
    """
    model = tracker.model
    for graph in graphs(model.graph):
        graph.knowledge.is_learning = False
    site = Site(model, tracker)
    budget.is_exhausted = False
    steps = Steps(site, editor, Folder(model, editor, budget, settings.fold_limit), report, settings)
    schedule = _schedule(tuple(settings.custom), tuple(settings.built_in))
    token = ACTIVE_SITE.set(site)
    try:
        with tracker.inside(model.graph), np.errstate(all="ignore"):  # rules check for NaN themselves
            editor.pinned_views = pinned_views(model)
            return _improve(Sweeper(steps), schedule, last)
    finally:
        ACTIVE_SITE.reset(token)


@functools.lru_cache(maxsize=16)
def _schedule(custom: Rules, built_in: Rules) -> Schedule:
    phases = {rule: Phase.FIRST if rule.phase is None else rule.phase for rule in custom}
    phases |= {rule: Phase.SIMPLIFY if rule.phase is None else rule.phase for rule in built_in}
    return {
        (first, last): tuple(rule for rule, own in phases.items() if first <= own <= last)
        for first, last in itertools.combinations_with_replacement(Phase, 2)
    }


def _improve(sweeper: Sweeper, schedule: Schedule, last: Phase) -> bool:
    steps, editor, report, model = sweeper.steps, sweeper.editor, sweeper.report, sweeper.site.model
    for node in model.graph.walk():
        node.heat, node.stamp = 1, 0
    if Dispatch(early := schedule[Phase.FIRST, Phase.FIRST], sweeper.present).root_ops:
        _run_phase(sweeper, early, early, settles=False)
        for node in filter(computes_dims, model.graph.walk()):
            node.heat = 1
    steps.drop_output_copies()
    checkpoint = Checkpoint(model)
    tallies = report.hits.copy(), report.rewrites, editor.stored_bytes
    steps.begin_lifting()
    sweeper.sweep()
    if steps.end_lifting():
        sweeper.sweep()
    clean_up, up_to_fusion, all_rules = (
        schedule[Phase.FIRST, end] for end in (Phase.SIMPLIFY, Phase.FUSE, last)
    )
    # Phases keep a late rule from hiding an early one's pattern. After the first round it is too late for that.
    if report.rounds == 1:
        fusions = schedule[Phase.FUSE, Phase.FUSE]
        _run_phase(sweeper, clean_up, clean_up)
        _run_phase(sweeper, up_to_fusion, fusions, far_reaching=fusions)
        _run_phase(sweeper, all_rules, schedule[Phase.POLISH, Phase.POLISH])
    else:
        _run_phase(sweeper, all_rules, all_rules)
    # A node that was planned just as it stood is no hit.
    report.hits -= plan_shape_arithmetic(sweeper.site, editor, steps.recipes)
    if steps.has_gained or sum(1 for _ in model.graph.walk()) < checkpoint.node_count:
        return True
    checkpoint.restore()
    report.hits, report.rewrites, editor.stored_bytes = tallies
    return False


def _run_phase(
    sweeper: Sweeper, active: Rules, untried: Rules, far_reaching: Rules = (), settles: bool = True
) -> None:
    """Active rules are tried near changes. Elsewhere the untried ones get one sweep, and the far-reaching all."""
    report, history = sweeper.report, []
    for count in range(MAX_SWEEPS):
        history.append(report.hits.copy())
        has_changed = sweeper.sweep(active, far_reaching if count else untried)
        if not has_changed and not (settles and sweeper.steps.fold_the_rest()):
            return
        if report.rewrites - history[0].total() > MAX_REWRITES_PER_NODE * (report.nodes_before + 10):
            break
    looping = [rule for rule in active if report.hits[rule.name] > history[len(history) // 2][rule.name]]
    if any(rule in sweeper.custom for rule in looping):
        raise RuleError(f"Rewriting does not end. In the loop: {', '.join(map(str, looping))}.")
    report.stop_reason = f"the limit of {len(history)} sweeps was reached"
