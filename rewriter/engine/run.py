"""One run of the optimizer: read, simplify and fuse, set the precision, lower, write."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import gc
import itertools
import time
from collections import Counter
from collections.abc import Iterator

from ..errors import OptionError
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
from .lowering import has_preferences, nodes_in_the_way, only_lowering, require_lowered, with_named_dims
from .older_opsets import go_down, lower_ir_version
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
    if settings.target.needs_dim_names:
        bundle = with_named_dims(bundle)
    model = _read(bundle, settings)
    opset = model.opset
    report.operators_before = count_operators(model)
    report.stored_bytes_before = model.stored_bytes
    untouched = copy.deepcopy(report)
    if _rewrite(model, settings, report, Phase.POLISH).is_exhausted:  # a second run would get new slack
        vars(report).update(vars(untouched))
        _rewrite(model := _read(bundle, settings), settings, report, Phase.POLISH, has_slack=False)
    if settings.narrow is not None:
        model = _read(_write(model, report), settings)
        editor = Editor(model, REACH)
        settings.narrow(track(model, settings), editor)
        report.stored_bytes_after = editor.stored_bytes
        track(model, settings)
    model = _lowered(model, settings, report)
    rules = [*settings.custom, *settings.built_in]
    report.limits += dict.fromkeys(r.gives_up for r in rules if r.gives_up and report.hits[r.name])
    result = _write(model, report)
    if model.output_copies and settings.target.lacks("Identity"):
        raise OptionError("An output is also an input or another output, which only an Identity can say.")
    lower_ir_version(result.proto, settings.target, has_gone_down=model.opset < opset)
    return result


def _lowered(model: Model, settings: Settings, report: Report) -> Model:
    """The model in spellings that the target runs, at its opset. Raises OptionError if there are none."""

    def after(current: Settings) -> Model:
        again = _read(_write(model, report), settings)
        _rewrite(again, current, report, Phase.LOWER)
        return again

    last_pass = only_lowering(settings)
    if nodes_in_the_way(model):
        model = after(settings)
    if is_respelled := bool(nodes_in_the_way(model)):  # in the arithmetic on dims, which is planned last
        model = after(dataclasses.replace(last_pass, takes_preferences=False))
    if goes_down := model.final_opset < model.opset:
        require_lowered(model)
        go_down(model)
    if is_respelled or goes_down:
        model = after(settings)  # as a second run would
    if has_preferences(last_pass) or nodes_in_the_way(model):
        model = after(last_pass)
    require_lowered(model)
    return model


def _read(bundle: Bundle, settings: Settings) -> Model:
    model = read_model(bundle, settings.freeze_defaults, settings.pure)
    model.target = settings.target
    return model


def _rewrite(model: Model, settings: Settings, report: Report, last: Phase, has_slack: bool = True) -> Budget:
    """Apply the rules of the phases up to `last`, until nothing is gained. The model can then only be written."""
    editor = Editor(model, max([REACH, *(v.depth for rule in settings.custom for v in rule.variants)]))
    editor.remove_dead(list(model.graph.walk()))
    budget = Budget(model.stored_bytes, has_slack)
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
    return budget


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
