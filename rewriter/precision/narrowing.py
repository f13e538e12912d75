"""A run with `precision=`: its options, its opset, and the step between fusing and lowering."""

from __future__ import annotations

import dataclasses
import itertools
import numbers
from collections import Counter
from collections.abc import Sequence

from onnx import TensorProto

from ..engine import Report, Settings, run
from ..engine.editor import Editor
from ..engine.run import REACH, track
from ..errors import OptionError, suggest
from ..graph.bundle import Bundle
from ..graph.model import Model
from ..graph.reader import read_model
from ..graph.writer import write_model
from ..operators.schemas import NEWEST_OPSET, OLDEST_OPSET
from ..opsets import convert_opset
from ..running.given import Feeds, given_feeds
from ..running.runtime import Feed
from ..tracker import Tracker
from .halving import halve
from .keeping import Keeping
from .kernels import INT4_KERNEL, INT8_KERNEL
from .measuring import outputs_of, overflowing, worst_error
from .plan import Outcome, Plan
from .quantizing import quantize
from .search import widenings
from .splicing import splicing

PRECISIONS = ("float16", "int8", "int4")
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
    precision = _checked(precision, feeds, max_error, keep, narrow_io, settings)
    step = _Step(bundle, settings, report, given_feeds(feeds, bundle.proto.graph), max_error)
    keeping = Keeping(keep, bundle.proto)

    def narrow(tracker: Tracker, editor: Editor) -> None:
        step.narrow(tracker, editor, Plan(precision, narrow_io, keeping.kept(tracker.model.graph)))

    report.precision = precision
    bundle = _at_needed_opset(bundle, precision, settings, report)
    rules = [rule for rule in settings.built_in if rule.group not in _WIDENING_GROUPS]
    return run(bundle, dataclasses.replace(settings, built_in=rules, narrow=narrow), report)


def _checked(
    precision: object,
    feeds: Feeds,
    max_error: object,
    keep: Sequence[str],
    narrow_io: bool,
    settings: Settings,
) -> str:
    if precision is None:
        given = {"max_error": max_error is not None, "keep": keep, "narrow_io": narrow_io, "feeds": True}
        raise OptionError(f"{next(filter(given.get, given))} needs a precision: float16, int8 or int4.")
    if not isinstance(precision, str) or precision not in PRECISIONS:
        raise OptionError(f"There is no precision {precision!r}. {suggest(str(precision), PRECISIONS)}")
    if max_error is not None:
        if (
            isinstance(max_error, bool)
            or not isinstance(max_error, numbers.Real)
            or not float(max_error) >= 0
        ):
            raise OptionError(f"max_error takes a number, 0 or more, not {max_error!r}.")
        if not feeds:
            raise OptionError("max_error needs feeds (--feed) on which to measure the error.")
    if narrow_io and precision != "float16":
        raise OptionError(f"narrow_io goes with float16. With {precision}, inputs and outputs stay floats.")
    types = settings.target.types
    if (
        types is not None
        and (TensorProto.FLOAT16 if precision == "float16" else TensorProto.INT8) not in types
    ):
        raise OptionError(f"The target {settings.target.name!r} does not compute with {precision}.")
    return precision


def _at_needed_opset(bundle: Bundle, precision: str, settings: Settings, report: Report) -> Bundle:
    target, opset = settings.target, Model(bundle).opset
    if not 0 < opset <= NEWEST_OPSET:
        cause = (
            f"its opset {opset} is newer than the installed onnx knows"
            if opset
            else "it has no standard operator"
        )
        raise OptionError(f"The model cannot be narrowed: {cause}.")
    # DequantizeLinear has a scale for each channel from 13 on, and blocks of 4 bits from 21. Max broadcasts from 8.
    needed = OLDEST_OPSET if precision == "float16" else 8 if target.welcomes(INT8_KERNEL) else 13
    if precision == "int4" and not target.welcomes(INT4_KERNEL):
        needed = 21
    if target.opset is not None and target.opset < needed:
        raise OptionError(
            f"{precision} needs opset {needed} here, but the result may have at most {target.opset}."
        )
    if opset >= needed:
        return bundle
    report.limits.append(f"The opset was raised from {opset} to {needed}, which {precision} needs.")
    return convert_opset(bundle, needed)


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
