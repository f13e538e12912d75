"""Compares other models with one original."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from onnx import GraphProto

from ..engine import Settings
from ..engine.run import collector_paused, track
from ..graph.bundle import Bundle
from ..graph.protos import without_weights
from ..graph.reader import read_model
from ..running.comparison import compare, worst
from ..running.feeds import declared_shape, required_inputs
from ..running.runtime import Feed, Outputs, RunError, running
from ..running.seeding import random_nodes, seeded
from ..running.trials import Trial, TrialFinder
from ..tracker.assumptions import assumed_knowledge, recorded_assumptions
from .result import Run, Verification
from .steps import FLOAT_TYPES, judge_in_steps


class Verifier:
    """`settings` has what is known about the original's dims, and each of `feeds` values for some inputs."""

    def __init__(
        self, original: Bundle, settings: Settings, feeds: Sequence[Feed], tolerance: float | None
    ) -> None:
        self._original, self._settings, self._feeds, self._tolerance = (
            without_weights(original),
            settings,
            feeds,
            tolerance,
        )
        self._floats: set[str] = set()
        self._trials: list[Trial] = []

    def check(self, other: Bundle) -> Verification:
        """The inputs are chosen at the first call. After a mismatch, only those that showed it are kept."""
        if change := _interface_change(self._original.proto.graph, other.proto.graph):
            return Verification("different", change)
        original, other = seeded(self._original, other), seeded(without_weights(other), self._original)
        try:
            if not self._trials:
                self._find_trials(original, other)
            # Random numbers depend on the runs before, so both models have to go through the same ones.
            expected = self._run(original) if random_nodes(original) else [t.outputs for t in self._trials]
        except RunError as error:
            return Verification("unchecked", f"the original does not run: {error}")
        try:
            actual = self._run(other)
        except RunError as error:
            domains = [{entry.domain for entry in model.proto.opset_import} for model in (other, original)]
            is_foreign = domains[0] - domains[1] - {""} and "not a registered function/op" in str(error)
            return Verification(
                "unchecked" if is_foreign else "different", f"the result does not run: {error}"
            )
        runs = []
        for trial, wanted, found in zip(self._trials, expected, actual):
            runs.append(run := self._judge(original, other, trial._replace(outputs=wanted), found))
            if run.status == "different":
                self._trials = [trial]
                return Verification("different", f"at {run}.", runs)
        if doubt := next((run for run in runs if run.status == "unchecked"), None):
            return Verification("unchecked", f"at {doubt}.", runs)
        return Verification("equal", runs=runs, notes=self._gaps())

    def _find_trials(self, original: Bundle, other: Bundle) -> None:
        self._settings = settings = dataclasses.replace(
            self._settings,
            dims={**_pinned_dims(original.proto.graph, other.proto.graph), **self._settings.dims},
            assume=[
                *self._settings.assume,
                *recorded_assumptions(original.proto),
                *recorded_assumptions(other.proto),
            ],
        )
        with collector_paused():
            model = read_model(original, freeze_defaults=True)
            assumed = assumed_knowledge(model, settings.dims, settings.assume)
            track(model, settings)
        self._floats = {
            name for name, value in model.graph.names.items() if value and value.dtype in FLOAT_TYPES
        }
        with running(original) as runner:
            finder = TrialFinder(model, assumed, runner)
            for given in self._feeds or [{}]:
                if not (found := finder.trials(given)):
                    self._trials = []
                    advice = (
                        "" if given else " Give it inputs: feeds= in Python, --feed FILE.npz in the command."
                    )
                    raise RunError(f"{finder.failure[:300].rstrip('. ')}.{advice}")
                self._trials += found

    def _run(self, bundle: Bundle) -> list[Outputs]:
        with running(bundle) as runner:
            return [runner.run(trial.feed) for trial in self._trials]

    def _judge(self, original: Bundle, other: Bundle, trial: Trial, actual: Outputs) -> Run:
        name, difference = worst(
            {k: compare(v, actual[k], self._tolerance) for k, v in trial.outputs.items()}
        )
        if difference.excess <= 0:
            return Run(trial.sizes, "equal", difference.description if difference.error else "equal")
        found = f"{difference.description} in {name!r}"
        if self._tolerance is not None or math.isinf(difference.error):
            return Run(trial.sizes, "different", found)
        try:
            status, detail = judge_in_steps(original, other, trial.feed, self._floats)
        except RunError:  # the models use one name for unlike values, so nothing speaks for rounding
            return Run(trial.sizes, "different", found)
        return Run(trial.sizes, status, f"{found}{', from rounding:' if status == 'equal' else ';'} {detail}")

    def _gaps(self) -> list[str]:
        first = self._trials[0].sizes
        unvaried = [
            f"{name}={size}"
            for name, size in first.items()
            if name not in self._settings.dims
            and all(trial.sizes.get(name) == size for trial in self._trials)
        ]
        return [f"Checked at one size only: {', '.join(unvaried)}."] if unvaried else []


def _interface_change(original: GraphProto, other: GraphProto) -> str:
    ours, theirs = required_inputs(original), required_inputs(other)
    if ours.keys() != theirs.keys():
        return f"only one has the input {min(ours.keys() ^ theirs.keys())!r}."
    names = [[info.name for info in graph.output] for graph in (original, other)]
    if unshared := set(names[0]) ^ set(names[1]):
        return f"only one has the output {min(unshared)!r}."
    return (
        ""
        if (list(ours), names[0]) == (list(theirs), names[1])
        else "inputs or outputs are in another order."
    )


def _pinned_dims(original: GraphProto, other: GraphProto) -> dict[str, int]:
    """The original's dynamic dims that are numbers in the other model."""
    theirs = required_inputs(other)
    return {
        dim: size
        for name, declared in required_inputs(original).items()
        if declared.tensor_type.HasField("shape")
        for dim, size in zip(declared_shape(name, declared), declared_shape(name, theirs[name]))
        if isinstance(dim, str) and isinstance(size, int)
    }
