"""Timing that holds up on a busy machine."""

import random
import statistics
import time
from collections.abc import Callable, Collection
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


def shuffled(names: Collection[str]) -> list[str]:
    return random.sample(list(names), len(names))


def take_turn(runners: dict, feeds: list[dict]) -> dict[str, float]:
    times = {}
    for name in shuffled(runners):
        run_all(runners[name], feeds)  # refills the caches that the last session emptied
        times[name] = cpu_seconds(run_all, runners[name], feeds)[0]
    return times


def typical_times(turns: list[dict[str, float]]) -> dict[str, float]:
    """The machine's pace drifts, so a time is only compared with the others of its own turn."""
    paces = [statistics.geometric_mean(turn.values()) for turn in turns]
    usual = statistics.median(paces)
    return {
        name: usual * statistics.median(turn[name] / pace for turn, pace in zip(turns, paces))
        for name in turns[0]
    }


def speeds(models: dict[str, Path], feeds: list[dict], seconds: float) -> dict[str, Speed]:
    """Time each model for about `seconds` at onnxruntime's default optimization level."""
    starts, turns = [], []
    for _ in range(SESSIONS):
        runners = {}
        starts.append({})
        for name in shuffled(models):
            starts[-1][name], runners[name] = cpu_seconds(session, models[name], True)
        deadline = time.monotonic() + seconds * len(models) / SESSIONS
        turns += [take_turn(runners, feeds) for _ in range(FEWEST_TURNS)]
        while time.monotonic() < deadline:
            turns.append(take_turn(runners, feeds))
    latency, start = typical_times(turns), typical_times(starts)
    return {name: Speed(latency[name], start[name]) for name in models}
