"""Timing that holds up on a busy machine."""

import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .cases import session

# Where a session's buffers happen to lie moves its speed by a few percent, so each model gets several.
SESSIONS = 5
FEWEST_TURNS = 2


class Speed(NamedTuple):
    latency: float  # seconds for one run of every feed
    start: float  # seconds to create the session


def cpu_seconds(function: Callable, *arguments):
    """Return the CPU time of the call, which leaves out other processes' turns, and its result."""
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def run_all(runner, feeds: list[dict]) -> None:
    for feed in feeds:
        runner.run(None, feed)


def take_turns(runners: dict, feeds: list[dict], seconds: float) -> dict[str, float]:
    """Alternate between the sessions so that all meet the same noise; return each one's best time."""
    times = {name: [] for name in runners}
    deadline = time.monotonic() + seconds * len(runners)
    for turn in itertools.count():
        if turn >= FEWEST_TURNS and time.monotonic() > deadline:
            return {name: min(samples) for name, samples in times.items()}
        for name, runner in runners.items():
            run_all(runner, feeds)  # refills the caches that the last session emptied
            times[name].append(cpu_seconds(run_all, runner, feeds)[0])


def speeds(models: dict[str, Path], feeds: list[dict], seconds: float) -> dict[str, Speed]:
    """Time each model for about `seconds` at onnxruntime's default optimization level."""
    starts, latencies = {name: [] for name in models}, []
    for _ in range(SESSIONS):
        runners = {}
        for name, path in models.items():
            start, runners[name] = cpu_seconds(session, path, True)
            starts[name].append(start)
        latencies.append(take_turns(runners, feeds, seconds / SESSIONS))
    return {
        name: Speed(statistics.median(best[name] for best in latencies), min(starts[name])) for name in models
    }
