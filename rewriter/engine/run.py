"""One run of the optimizer: track, rewrite phase by phase, plan the shape arithmetic, write."""

from __future__ import annotations

import contextlib
import gc
import math
import time
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..dims import Dim, Size
from ..errors import RuleError
from ..graph.bundle import Bundle
from ..graph.model import Model
from ..graph.nodes import Node
from ..graph.reader import read_model
from ..graph.writer import write_model
from ..patterns.domains import body_inferences, drop_uncalled_functions
from ..patterns.rule import Phase, Rule
from ..patterns.site import ACTIVE_SITE, Site
from ..tracker import Tracker
from ..tracker.assumptions import assumed_knowledge
from ..tracker.registry import Inference
from .budget import Budget
from .dispatch import Dispatch
from .editor import Editor, graphs
from .folding import DEFAULT_FOLD_LIMIT, Folder
from .planning import plan_shape_arithmetic
from .report import Report
from .sweep import INLINE, Sweeper, Watcher

REACH = 4  # the depth of the clean-up rules' patterns. Later phases' rules are tried everywhere.
MAX_SWEEPS = 50  # in one phase
MAX_ROUNDS = 8
MAX_REWRITES_PER_NODE = 100  # a loop that doubles the graph in each sweep would never reach MAX_SWEEPS


@dataclass
class Settings:
    custom: Sequence[Rule] = ()
    built_in: Sequence[Rule] = ()
    skipped_steps: Collection[str] = ()
    inferences: Mapping[str, Inference] = field(default_factory=dict)  # that plugins brought
    pure: Collection[str] = ()  # operators that plugins declared to be deterministic
    dims: Mapping[str, int] = field(default_factory=dict)
    assume: Sequence[str] = ()
    freeze_defaults: bool = False
    fold_limit: int = DEFAULT_FOLD_LIMIT
    max_rewrites: float = math.inf  # for bisection
    watcher: Watcher | None = None


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """A graph is one big cycle of objects. Python's collector would walk it again and again, to free nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def run(bundle: Bundle, settings: Settings, report: Report) -> Bundle:
    """The optimized model. `bundle` stays as it is."""
    start = time.perf_counter()
    with collector_paused():
        model = read_model(bundle, settings.freeze_defaults, settings.pure)
        report.operators_before = _count_operators(model)
        report.stored_bytes_before = model.stored_bytes
        editor = Editor(model, max([REACH, *(v.depth for rule in settings.custom for v in rule.variants)]))
        editor.remove_dead(list(model.graph.walk()))
        budget = Budget(model.stored_bytes)
        tracker = track(model, settings)
        for _ in range(MAX_ROUNDS):
            report.rounds += 1
            facts_were_stale = _rewrite(tracker, editor, budget, settings, report)
            used = _outline(model)
            # Afresh, so that the result has the shapes that `infer_shapes` would give it.
            tracker = track(model, settings)
            has_branches = tracker.taken_branches and INLINE not in settings.skipped_steps
            is_settled = not (facts_were_stale or has_branches) and used == _outline(model)
            if is_settled or report.rewrites >= settings.max_rewrites:
                break
        report.operators_after = _count_operators(model)
        report.stored_bytes_after = editor.stored_bytes
        report.attention_blocks = sum(map(_ends_attention, model.graph.walk()))
        drop_uncalled_functions(model)
        result = write_model(model)
        report.operators_after += Counter(Identity=model.output_copies)
        report.hits -= Counter(drop_identity=model.output_copies)
        if not result.held:  # a weight that is computed while saving may still look at the graph
            model.release()
    report.total_seconds = time.perf_counter() - start
    return result


def track(model: Model, settings: Settings) -> Tracker:
    """Derive the facts of all values."""
    for node in model.graph.walk():
        node.symbols = None
    tracker = Tracker(model, {**body_inferences(model), **settings.inferences})
    tracker.track(assumed_knowledge(model, settings.dims, settings.assume))
    return tracker


def _rewrite(tracker: Tracker, editor: Editor, budget: Budget, settings: Settings, report: Report) -> bool:
    """Apply the rules until none applies. Whether the tracker could now find out more than it has."""
    model = tracker.model
    for graph in graphs(model.graph):
        graph.knowledge.is_learning = False
    site = Site(model, tracker)
    folder = Folder(model, editor, budget, settings.fold_limit)
    custom = set(settings.custom)
    sweeper = Sweeper(
        site,
        editor,
        folder,
        budget,
        report,
        custom,
        settings.skipped_steps,
        settings.max_rewrites,
        settings.watcher,
    )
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
    sweeper.use(active, active if phase <= Phase.SIMPLIFY else deep)
    report, history = sweeper.report, []
    for _ in range(MAX_SWEEPS):
        history.append(report.hits.copy())
        if not sweeper.sweep() and (phase is Phase.FIRST or not sweeper.settle()):
            return
        sweeper.use(active, deep)
        if report.rewrites - history[0].total() > MAX_REWRITES_PER_NODE * (report.nodes_before + 10):
            break
    looping = [rule for rule in phases if report.hits[rule.name] > history[len(history) // 2][rule.name]]
    if any(rule in sweeper.custom for rule in looping):
        raise RuleError(f"Rewriting does not end. In the loop: {', '.join(map(str, looping))}.")
    report.stop_reason = f"the limit of {len(history)} sweeps was reached"


def _outline(model: Model) -> list[Hashable]:
    """All facts, but for the names of the dims born inside. If a fresh look changes them, rules may apply anew."""
    numbers: dict[Dim, str] = {}

    def renamed(sizes: Sequence[Size | None] | None) -> Hashable:
        return sizes and tuple(
            numbers.setdefault(size, str(len(numbers))) if isinstance(size, Dim) and size.is_inner else size
            for size in sizes
        )

    facts = [value.facts for node in model.graph.walk() for value in node.outputs]
    outlines = {
        f: (
            f.dtype,
            renamed(f.shape),
            renamed(f.contents),
            f.items is None,
            f.bounds if f.contents is None else None,
        )
        for f in dict.fromkeys(facts)
    }
    return [outlines[f] for f in facts]


def _count_operators(model: Model) -> Counter[str]:
    return Counter(node.op.removeprefix("::") for node in model.graph.walk())


def _ends_attention(node: Node) -> bool:
    """Whether this is an Attention, or a product of values with what comes from a Softmax."""
    if node.op != "MatMul" or node.inputs[1].is_constant:
        return node.op == "Attention"
    source = node.inputs[0].node
    for _ in range(4):
        if source is None or source.op not in ("Cast", "Where", "Reshape", "Mul"):
            break
        source = source.inputs[-1 if source.op == "Where" else 0].node
    return source is not None and source.op == "Softmax"
