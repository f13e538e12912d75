"""The optimizers, each with its default settings, and a way to run one in a process of its own."""

import importlib
import multiprocessing
import os
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import onnx

from .timing import cpu_seconds


class Tool(NamedTuple):
    module: str
    call: Callable

    def __call__(self, model: onnx.ModelProto) -> onnx.ModelProto:
        return self.call(importlib.import_module(self.module), model)


TOOLS = {
    "rewriter": Tool("rewriter", lambda module, model: module.optimize(model)),
    "rewriter@23": Tool("rewriter", lambda module, model: module.optimize(model, opset=23)),
    "onnxscript": Tool("onnxscript.optimizer", lambda module, model: module.optimize(model)),
    "onnxslim": Tool("onnxslim", lambda module, model: module.slim(model)),
    "onnxsim": Tool("onnxsim", lambda module, model: module.simplify(model)[0]),
    "onnxoptimizer": Tool("onnxoptimizer", lambda module, model: module.optimize(model)),
}


class Cost(NamedTuple):
    seconds: float  # of CPU time, the best of the calls
    mebibytes: float  # the peak that loading the model and one call add to the imports


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def run_here(name: str, source: Path, target: Path, repeat: int) -> Cost:
    for stream in (sys.stdout, sys.stderr):  # the peers print tables and warnings, some from C++
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    tool = TOOLS[name]
    importlib.import_module(tool.module)
    baseline = peak_mebibytes()
    seconds, result = cpu_seconds(tool, onnx.load(source))
    mebibytes = peak_mebibytes() - baseline
    onnx.save(result, target)
    for _ in range(repeat - 1):
        seconds = min(seconds, cpu_seconds(tool, onnx.load(source))[0])
    return Cost(seconds, mebibytes)


def run_apart(name: str, source: Path, target: Path, repeat: int = 1) -> Cost:
    """Optimize `source` into `target`. Raises what the tool raises, or BrokenProcessPool if it dies."""
    # A fork of this process would inherit its peak memory, and a spawned one would import everything anew.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *(tool.module for tool in TOOLS.values())])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(run_here, name, source, target, repeat).result()
