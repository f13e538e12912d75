"""Compares other models with one original."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from onnx import GraphProto

from ..batching.interface import BatchInputs
from ..engine import Settings
from ..graph.bundle import Bundle
from ..graph.protos import without_weights
from ..running.agreement import settings_for_all
from ..running.comparison import beyond_tolerance, compare, differences, worst
from ..running.feeds import narrowed_for, required_inputs
from ..running.runtime import Feed, Outputs, RunError, Staged, staged
from ..running.seeding import has_state, random_nodes, seeded
from ..running.trials import Trial, TrialFinder
from . import default_session
from .cases import Case, alone, batched
from .limits import Limits, judge_loss, measure
from .noise import computed_floats
from .result import Run, Status, Verification, least_accuracy
from .rounding import judge_rounding


class Verifier:
    """`settings` has what is known about the original's dims, and each of `feeds` values for some inputs.

    With `batch`, the original takes one item and the other models any number.
    """

    def __init__(
        self,
        original: Bundle,
        settings: Settings,
        feeds: Sequence[Feed],
        limits: Limits,
        batch: BatchInputs | None = None,
    ) -> None:
        self._original = without_weights(original)
        self._settings, self._feeds, self._limits, self._batch = settings, feeds, limits, batch
        self._floats: dict[str, int] = {}
        self._cases: list[Case] = []
        self._notes: list[str] = []

    def check(self, other: Bundle) -> Verification:
        """The inputs are chosen at the first call. After a mismatch, only those that showed it are kept."""
        if change := _interface_change(self._original.proto.graph, other.proto.graph):
            return Verification("different", change)
        if self._batch and random_nodes(other.proto):
            return Verification("unchecked", "a batch draws other random numbers than its items do alone.")
        with staged(seeded(self._original, other)) as original:
            try:
                self._cases = self._cases or self._find_cases(original, other)
                if has_state(original.proto):  # so both models have to go through the same runs
                    self._cases = _run_anew(original, self._cases)
            except RunError as error:
                return Verification("unchecked", f"the original does not run: {error}")
            with staged(seeded(other, self._original)) as result:
                return self._compare(original, result)

    def _find_cases(self, original: Staged, other: Bundle) -> list[Case]:
        finder = TrialFinder(self._original, settings_for_all(self._original, [other], self._settings))
        self._floats = computed_floats(finder.model)
        with original.start() as runner:
            trials = [trial for given in self._feeds or [{}] for trial in finder.trials(runner, given)]
            self._notes = finder.gaps(trials)
            if not self._batch:
                return list(map(alone, trials))
            return [alone(trials[0]), *(batched(trial, *self._batch, runner) for trial in trials)]

    def _compare(self, original: Staged, other: Staged) -> Verification:
        feeds = [case.feed for case in self._cases]
        if self._limits.allows_loss:
            feeds = [narrowed_for(other.proto.graph, feed) for feed in feeds]
        try:
            actual = other.run(feeds)
        except RunError as error:
            domains = [{entry.domain for entry in model.proto.opset_import} for model in (other, original)]
            is_foreign = domains[0] - domains[1] - {"", "com.microsoft"} and "not a registered" in str(error)
            return Verification(
                "unchecked" if is_foreign else "different", f"the result does not run: {error}"
            )
        runs = []
        for case, outputs in zip(self._cases, actual):
            runs.append(run := self._judge_case(original, other, case, outputs))
            if run.status == "different":
                self._cases = [case]
                return Verification("different", f"at {run}.", runs)
        trials = [item for case in self._cases for item in case.items]
        is_close = not self._limits.allows_loss and not any(map(_magnifies_rounding, self._cases, actual))
        if objection := default_session.objection(original, trials, other, feeds, actual if is_close else []):
            return Verification("different", objection, runs)
        if doubt := next((run for run in runs if run.status == "unchecked"), None):
            return Verification("unchecked", f"at {doubt}.", runs)
        return Verification("equal", runs=runs, notes=self._notes)

    def _judge_case(self, original: Staged, other: Staged, case: Case, outputs: Outputs) -> Run:
        parts = list(zip(case.items, case.split(outputs)))
        verdicts = [self._judge(original, other, item, part) for item, part in parts]
        status, detail = min(
            verdicts, key=lambda verdict: ("different", "unchecked", "equal").index(verdict[0])
        )
        return Run(
            case.sizes, status, detail, least_accuracy(measure(item.outputs, part) for item, part in parts)
        )

    def _judge(self, original: Staged, other: Staged, trial: Trial, actual: Outputs) -> tuple[Status, str]:
        tolerance = self._limits.tolerance
        if self._limits.allows_loss:
            verdict = judge_loss(trial.outputs, actual, self._limits.max_error)
            if tolerance is None or verdict[0] != "equal":
                return verdict
        found = differences(trial.outputs, actual, functools.partial(compare, tolerance=tolerance))
        name, difference = worst(found)
        if difference.excess <= 0:
            return "equal", difference.description if difference.error else "equal"
        detail = f"{difference.description} in {name!r}"
        if tolerance is not None or math.isinf(difference.error):
            return "different", detail
        status, cause = judge_rounding(original, other, trial.feed, self._floats, beyond_tolerance(found))
        return status, f"{detail}{', from rounding:' if status == 'equal' else ';'} {cause}"


def _interface_change(original: GraphProto, other: GraphProto) -> str:
    ours, theirs = required_inputs(original), required_inputs(other)
    if ours.keys() != theirs.keys():
        return f"only one has the input {min(ours.keys() ^ theirs.keys())!r}."
    names = [[info.name for info in graph.output] for graph in (original, other)]
    if unshared := set(names[0]) ^ set(names[1]):
        return f"only one has the output {min(unshared)!r}."
    is_in_order = (list(ours), names[0]) == (list(theirs), names[1])
    return "" if is_in_order else "inputs or outputs are in another order."


def _run_anew(original: Staged, cases: Sequence[Case]) -> list[Case]:
    with original.start() as runner:
        return [
            case._replace(items=[item._replace(outputs=runner.run(item.feed)) for item in case.items])
            for case in cases
        ]


def _magnifies_rounding(case: Case, outputs: Outputs) -> bool:
    parts = zip(case.items, case.split(outputs))
    return any(beyond_tolerance(differences(item.outputs, part)) for item, part in parts)
