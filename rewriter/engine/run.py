"""One run of the optimizer: read, simplify and fuse, set the precision, lower, write."""

from __future__ import annotations

import contextlib
import gc
import itertools
import time
from collections import Counter
from collections.abc import Iterator

from ..graph.bundle import Bundle
from ..graph.model import Model
from ..graph.reader import read_model
from ..graph.writer import write_model
from ..patterns.domains import body_inferences, drop_uncalled_functions
from ..patterns.rule import Phase
from ..tracker import Tracker
from ..tracker.assumptions import assumed_knowledge
from .budget import Budget
from .editor import Editor
from .lowering import nodes_in_the_way, require_lowered
from .phases import improve
from .report import FIXED_POINT, Report, count_attention_blocks, count_operators
from .settings import Settings

# The depth of most clean-up patterns. What a deeper one misses near a change, the next round finds.
REACH = 2
MAX_ROUNDS = 8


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
    model = _read(bundle, settings)
    report.operators_before = count_operators(model)
    report.stored_bytes_before = model.stored_bytes
    _rewrite(model, settings, report, Phase.POLISH)
    if settings.narrow is not None:
        model = _read(_write(model, report), settings)
        editor = Editor(model, REACH)
        settings.narrow(track(model, settings), editor)
        report.stored_bytes_after = editor.stored_bytes
        track(model, settings)
    rules = [*settings.custom, *settings.built_in]
    chosen = [*settings.custom, *(rule for rule in settings.built_in if rule.on_request)]
    if any(rule.phase is Phase.LOWER for rule in chosen) or nodes_in_the_way(model):
        model = _read(_write(model, report), settings)
        _rewrite(model, settings, report, Phase.LOWER)
        require_lowered(model)
    report.limits += dict.fromkeys(r.gives_up for r in rules if r.gives_up and report.hits[r.name])
    return _write(model, report)


def _read(bundle: Bundle, settings: Settings) -> Model:
    model = read_model(bundle, settings.freeze_defaults, settings.pure)
    model.target = settings.target
    return model


def _rewrite(model: Model, settings: Settings, report: Report, last: Phase) -> None:
    """Apply the rules of the phases up to `last`, until nothing is gained. The model can then only be written."""
    editor = Editor(model, max([REACH, *(v.depth for rule in settings.custom for v in rule.variants)]))
    editor.remove_dead(list(model.graph.walk()))
    budget = Budget(model.stored_bytes)
    # The round that gains nothing is what a second run would begin with, so that run changes nothing either.
    for count in itertools.count():
        tracker = track(model, settings)
        if count == MAX_ROUNDS and report.stop_reason == FIXED_POINT:
            report.stop_reason = f"the limit of {MAX_ROUNDS} rounds was reached"
        if count and (report.stop_reason != FIXED_POINT or report.rewrites >= settings.max_rewrites):
            break
        report.rounds += 1
        if not improve(tracker, editor, budget, settings, report, last):
            break
    report.stored_bytes_after = editor.stored_bytes


def _write(model: Model, report: Report) -> Bundle:
    report.operators_after = count_operators(model)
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
