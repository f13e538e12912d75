"""A run with `precision=`: the step between fusing and lowering."""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from collections.abc import Sequence

from ..engine import Report, Settings, run
from ..engine.editor import Editor
from ..engine.run import REACH, track
from ..graph.bundle import Bundle
from ..graph.model import Model
from ..graph.reader import read_model
from ..graph.writer import write_model
from ..running.given import Feeds, given_feeds
from ..running.runtime import Feed
from ..tracker import Tracker
from .halving import halve
from .keeping import Keeping
from .measuring import outputs_of, overflowing, worst_error
from .options import at_needed_opset, checked
from .plan import Outcome, Plan
from .quantizing import quantize
from .search import widenings
from .splicing import splicing

_WIDENING_GROUPS = ("norm_biases",)  # which save a pass at the cost of wider ranges in weights and inputs


def run_narrowed(
    bundle: Bundle,
    settings: Settings,
    report: Report,
    precision: str | None,
    feeds: Feeds = None,
    max_error: float | None = None,
    keep: Sequence[str] = (),
    narrow_io: bool = False,
) -> Bundle:
    """`run`, with the precision set. Raises OptionError."""
    precision = checked(precision, feeds, max_error, keep, narrow_io)
    step = _Step(bundle, settings, report, given_feeds(feeds, bundle.proto.graph), max_error)
    keeping = Keeping(keep, bundle.proto)

    def narrow(tracker: Tracker, editor: Editor) -> None:
        step.narrow(tracker, editor, Plan(precision, narrow_io, keeping.kept(tracker.model.graph)))

    report.precision = precision
    bundle = at_needed_opset(bundle, precision, settings.target, report)
    rules = [rule for rule in settings.built_in if rule.group not in _WIDENING_GROUPS]
    return run(bundle, dataclasses.replace(settings, built_in=rules, narrow=narrow), report)


@dataclasses.dataclass
class _Step:
    original: Bundle
    settings: Settings
    report: Report
    feeds: list[Feed]
    max_error: float | None

    def narrow(self, tracker: Tracker, editor: Editor, plan: Plan) -> None:
        report, wide = self.report, tracker.model.bundle
        if self.feeds and plan.precision == "float16":
            report.stage = "Measuring the sizes of values"
            plan = dataclasses.replace(plan, overflowing=overflowing(wide, self.feeds))
        if self.max_error is not None:
            plan = dataclasses.replace(plan, widened=self._widenings(wide, plan, self.max_error))
        report.stage = f"Narrowing to {plan.precision}"
        outcome = self._apply(tracker, editor, plan, shows_progress=True)
        report.stage, report.left_wide = "", outcome.left_wide
        report.limits.append(
            f"Results differ by more than rounding, as the precision is {plan.precision}."
            if outcome.narrowed
            else f"Nothing was found to narrow to {plan.precision}."
        )

    def _apply(self, tracker: Tracker, editor: Editor, plan: Plan, shows_progress: bool = False) -> Outcome:
        def on_progress(done: int, total: int) -> None:
            if shows_progress:
                self.report.stage = f"Quantizing: {done} of {total} weights" if done < total else ""

        with splicing(tracker, editor) as splicer:
            return (
                halve(splicer, plan) if plan.precision == "float16" else quantize(splicer, plan, on_progress)
            )

    def _widenings(self, wide: Bundle, plan: Plan, max_error: float) -> Counter[str]:
        expected, trials = list(outputs_of(self.original, self.feeds, "the model")), itertools.count(1)

        def narrowed(widened: Counter[str]) -> tuple[Model, Outcome]:
            model = read_model(wide, pure=self.settings.pure)
            model.target = self.settings.target
            tried = dataclasses.replace(plan, widened=widened)
            return model, self._apply(track(model, self.settings), Editor(model, REACH), tried)

        def measure(widened: Counter[str]) -> float:
            self.report.stage = f"Finding the sensitive layers: trial {next(trials)}"
            model, _ = narrowed(widened)
            track(model, self.settings)
            error = worst_error(write_model(model), self.feeds, expected, plan.precision == "float16")
            model.release()
            return error

        steps = 2 if plan.precision == "int4" else 1
        return widenings(narrowed(Counter())[1].narrowed, steps, measure, max_error)
