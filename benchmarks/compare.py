"""Run several tools on one model, and collect every figure."""

import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from .cases import Case, count_operators
from .timing import speeds
from .tools import run_apart
from .verdict import Judge

ORIGINAL = "original"


@dataclass
class Result:
    verdict: str = "ok"
    operators: Counter[str] = field(default_factory=Counter)
    figures: dict[str, float] = field(default_factory=dict)  # by measure; a wrong model gets none

    @property
    def status(self) -> str:
        return self.verdict.partition(":")[0]


def describe(model: onnx.ModelProto, **figures: float) -> Result:
    operators = count_operators(model)
    return Result("ok", operators, {"nodes": operators.total(), "size": model.ByteSize() / 2**20, **figures})


def attempt(tool: str, source: Path, target: Path, judge: Judge, repeat: int) -> Result:
    try:
        cost = run_apart(tool, source, target, repeat)
    except Exception as error:  # a tool's failure is a result
        return Result(f"crash: {type(error).__name__}: {error}")
    model = onnx.load(target)
    if (verdict := judge.verdict(model)) != "ok":
        return Result(verdict)
    return describe(model, time=cost.seconds * 1000, memory=cost.mebibytes)


def compare(
    path: Path, tools: list[str], repeat: int = 1, latency_seconds: float = 0, timed_feed: dict | None = None
) -> dict[str, Result]:
    """Latency is measured if it is given any time, on the case's own feeds or on `timed_feed`."""
    case = Case.load(path)
    judge = Judge(case)
    results = {ORIGINAL: describe(case.model)}
    with tempfile.TemporaryDirectory() as scratch:
        paths = {tool: Path(scratch, f"{tool}.onnx") for tool in tools}
        results |= {tool: attempt(tool, path, paths[tool], judge, repeat) for tool in tools}
        if latency_seconds:
            right = {ORIGINAL: path} | {tool: paths[tool] for tool in tools if results[tool].verdict == "ok"}
            feeds = [case.feed(timed_feed)] if timed_feed else judge.feeds
            for name, speed in speeds(right, feeds, latency_seconds).items():
                results[name].figures |= {"latency": speed.latency * 1000, "start": speed.start * 1000}
    return results
