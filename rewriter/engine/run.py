"""One run of the optimizer: read, then track and rewrite until the facts are settled, then write."""

from __future__ import annotations

import contextlib
import gc
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from ..dims import Dim, Size
from ..graph.bundle import Bundle
from ..graph.model import Model
from ..graph.reader import read_model
from ..graph.writer import write_model
from ..patterns.domains import body_inferences, drop_uncalled_functions
from ..tracker import Tracker
from ..tracker.assumptions import assumed_knowledge
from .budget import Budget
from .editor import Editor
from .phases import rewrite
from .report import Report, count_attention_blocks, count_operators
from .settings import Settings
from .sweep import INLINE

REACH = 4  # the depth of the clean-up rules' patterns. Later phases' rules are tried everywhere.
MAX_ROUNDS = 8
MAX_REPLANNED_VALUES = 200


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
        result = _optimized(bundle, settings, report)
    report.total_seconds = time.perf_counter() - start
    return result


def _optimized(bundle: Bundle, settings: Settings, report: Report) -> Bundle:
    model = read_model(bundle, settings.freeze_defaults, settings.pure)
    report.operators_before = count_operators(model)
    report.stored_bytes_before = model.stored_bytes
    editor = Editor(model, max([REACH, *(v.depth for rule in settings.custom for v in rule.variants)]))
    editor.remove_dead(list(model.graph.walk()))
    budget = Budget(model.stored_bytes)
    tracker = track(model, settings)
    planned: list[tuple[int, str]] = []
    for _ in range(MAX_ROUNDS):
        report.rounds += 1
        facts_were_stale = rewrite(tracker, editor, budget, settings, report)
        used = _outline(model)
        # Afresh, so that the result has the shapes that `infer_shapes` would give it.
        tracker = track(model, settings)
        has_branches = tracker.taken_branches and INLINE not in settings.skipped_steps
        is_settled = not (facts_were_stale or has_branches) and used == _outline(model)
        if len(used) <= MAX_REPLANNED_VALUES:
            # A plan is greedy, so planning its own result may still improve it. That is cheap to try here.
            previous, planned = planned, _shape_arithmetic(model)
            is_settled &= planned == previous
        if is_settled or report.rewrites >= settings.max_rewrites:
            break
    report.operators_after = count_operators(model)
    report.stored_bytes_after = editor.stored_bytes
    report.attention_blocks = count_attention_blocks(model)
    drop_uncalled_functions(model)
    result = write_model(model)
    report.operators_after += Counter(Identity=model.output_copies)
    report.hits -= Counter(drop_identity=model.output_copies)
    if not result.held:  # a weight that is computed while saving may still look at the graph
        model.release()
    return result


def track(model: Model, settings: Settings) -> Tracker:
    """Derive the facts of all values."""
    for node in model.graph.walk():
        node.symbols = None
    tracker = Tracker(model, {**body_inferences(model), **settings.inferences})
    tracker.track(assumed_knowledge(model, settings.dims, settings.assume))
    return tracker


def _shape_arithmetic(model: Model) -> list[tuple[int, str]]:
    """Its operators with their places, unless it only reads shapes and joins them."""
    nodes = enumerate(model.graph.walk())
    steps = [(place, node.op) for place, node in nodes if any(value.facts.contents for value in node.outputs)]
    return steps if any(op not in ("Shape", "Concat") for _, op in steps) else []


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
