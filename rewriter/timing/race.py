"""Runs models in turns on the same inputs, so that a busy machine slows them all alike."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto

from ..api import prepare
from ..engine import Settings
from ..errors import OptionError
from ..files import read
from ..files.text import text_format_of
from ..graph.bundle import Bundle
from ..running.agreement import settings_for_all
from ..running.feeds import narrowed_for, required_inputs
from ..running.given import Feeds, given_feeds
from ..running.runtime import Feed, RunError, Runner, staged
from ..running.trials import Trial, TrialFinder
from .profiles import OperatorTime, profile

MIN_ROUNDS, MAX_ROUNDS = 7, 10_000


@dataclass
class Spread:
    """The median, and the range in which four of five measurements lie."""

    median: float
    low: float
    high: float


@dataclass
class Timing:
    """One model on one set of inputs."""

    seconds: Spread
    ratio: Spread  # to the first model, round by round
    operators: dict[str, OperatorTime]


@dataclass
class Workload:
    sizes: dict[str, int]  # of the dynamic dims
    rounds: int
    timings: list[Timing]  # by model


@dataclass
class Race:
    models: list[Path]
    threads: int  # 0 leaves it to onnxruntime
    start_seconds: list[float]  # of each model's session
    workloads: list[Workload]


def race(paths: Sequence[Path], feeds: Feeds, threads: int, seconds: float, **sizes: Any) -> Race:
    """Time default sessions for about `seconds` each. `sizes` are as in `verify`. Raises RunError."""
    bundles = [read(path) for path in paths]
    with contextlib.ExitStack() as stack:
        files = [
            stack.enter_context(staged(bundle)).write() if text_format_of(path) else path
            for path, bundle in zip(paths, bundles)
        ]
        with _blaming(paths[0]):
            trials = _trials(files[0], bundles, feeds, threads, sizes)
        inputs = [
            [_fitted(trial.feed, bundle.proto.graph, path) for trial in trials]
            for path, bundle in zip(paths, bundles)
        ]
        # Profiles come first, which leaves every file in the system's cache for the start that is timed.
        profiles, runners, starts = [], [], []
        for path, file, own in zip(paths, files, inputs):
            with _blaming(path):
                profiles.append(profile(file, own, threads))
        for file in files:
            start = time.perf_counter()
            runners.append(stack.enter_context(contextlib.closing(Runner(file, True, threads))))
            starts.append(time.perf_counter() - start)
        workloads = []
        for trial, each_feed, each_profile in zip(trials, zip(*inputs), zip(*profiles)):
            times = _in_turns(runners, each_feed, seconds)
            timings = [
                Timing(_spread(own), _spread(own / times[0]), ops) for own, ops in zip(times, each_profile)
            ]
            workloads.append(Workload(trial.sizes, times.shape[1], timings))
    return Race(list(paths), threads, starts, workloads)


def _trials(file: Path, bundles: Sequence[Bundle], feeds: Feeds, threads: int, sizes: Any) -> list[Trial]:
    first, settings = prepare(bundles[0], Settings(), **sizes)
    given = given_feeds(feeds, first.proto.graph)
    finder = TrialFinder(first, settings_for_all(first, bundles[1:], settings))
    with contextlib.closing(Runner(file, True, threads)) as runner:
        return [finder.typical_trial(runner, part) for part in given or [{}]]


def _fitted(feed: Feed, graph: GraphProto, path: Path) -> Feed:
    if missing := required_inputs(graph).keys() - feed.keys():
        raise OptionError(
            f"{path} has the input {min(missing)!r}, which the first model lacks. Time it alone."
        )
    names = {info.name for info in graph.input}
    return narrowed_for(graph, {name: value for name, value in feed.items() if name in names})


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise RunError(f"{path} does not run: {error}") from None


def _in_turns(runners: Sequence[Runner], feeds: Sequence[Feed], seconds: float) -> np.ndarray:
    """The seconds by model and round. Each round begins with the next model."""
    count = len(runners)
    for runner, feed in [*zip(runners, feeds)] * 2:  # the second run settles onnxruntime's memory plan
        runner.time(feed)
    times: list[list[float]] = [[] for _ in runners]
    deadline = time.perf_counter() + seconds * count
    for turn in range(MAX_ROUNDS):
        if turn >= MIN_ROUNDS and time.perf_counter() > deadline:
            break
        for index in ((turn + step) % count for step in range(count)):
            times[index].append(runners[index].time(feeds[index]))
    return np.array(times)


def _spread(measurements: np.ndarray) -> Spread:
    return Spread(*np.quantile(measurements, [0.5, 0.1, 0.9]).tolist())
