"""Where a model's time goes, by onnxruntime's own trace."""

from __future__ import annotations

import contextlib
import json
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median, median_low
from typing import Any

from ..running.runtime import Feed, Runner

_RUNS = 5  # after one that warms up
_HOLD_OTHER_NODES = ("If", "Loop", "Scan")  # whose time would count twice


@dataclass
class OperatorTime:
    """In one run: the median of several."""

    seconds: float
    calls: int


def profile(path: Path, feeds: Sequence[Feed], threads: int) -> list[dict[str, OperatorTime]]:
    """For each feed, the operators that are left after onnxruntime's own optimizations, the slowest first."""
    with (
        tempfile.TemporaryDirectory(prefix="rewriter-") as folder,
        contextlib.closing(Runner(path, True, threads, Path(folder, "trace"))) as runner,
    ):
        for feed in feeds:
            for _ in range(1 + _RUNS):
                runner.run(feed)
        events = json.loads(runner.end_profile().read_text(errors="replace"), strict=False)
    runs: list[list[Mapping[str, Any]]] = [[]]
    for event in events:  # each is recorded as it ends
        if event["name"] == "model_run":
            runs.append([])
        elif event["name"].endswith("_kernel_time"):
            runs[-1].append(event)
    return [_by_operator(runs[index * (1 + _RUNS) + 1 :][:_RUNS]) for index in range(len(feeds))]


def _by_operator(runs: Sequence[Sequence[Mapping[str, Any]]]) -> dict[str, OperatorTime]:
    durations: dict[str, list[list[int]]] = defaultdict(lambda: [[] for _ in runs])  # in microseconds, by run
    for index, run in enumerate(runs):
        for event in run:
            durations[event["args"]["op_name"]][index].append(event["dur"])
    times = {
        operator: OperatorTime(median(map(sum, own)) / 1e6, median_low(map(len, own)))
        for operator, own in durations.items()
        if operator not in _HOLD_OTHER_NODES
    }
    return dict(sorted(times.items(), key=lambda entry: -entry[1].seconds))
