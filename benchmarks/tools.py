"""The optimizers, each with its default settings, and a way to run one in a process of its own."""

import importlib
import multiprocessing
import os
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import onnx

from .timing import cpu_seconds


class Tool(NamedTuple):
    module: str
    call: Callable
    is_exact: bool = True

    def __call__(self, model: onnx.ModelProto) -> onnx.ModelProto:
        return self.call(importlib.import_module(self.module), model)


def optimize_transformer(module, model: onnx.ModelProto) -> onnx.ModelProto:
    """It has to be told the family, so it gets the one that fits the model's inputs."""
    inputs = {value.name for value in model.graph.input}
    family = "gpt2" if "position_ids" in inputs else "vit" if "pixel_values" in inputs else "bert"
    return module.optimize_model(model, model_type=family, opt_level=0).model


def quantize_dynamic(module, model: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        module.quantize_dynamic(model, f"{folder}/model.onnx", extra_options={"EnableSubgraph": True})
        return onnx.load(f"{folder}/model.onnx")


def ours(**options) -> Tool:
    return Tool(
        "rewriter", lambda module, model: module.optimize(model, **options), "precision" not in options
    )


TOOLS = {
    "rewriter": ours(),
    "rewriter@23": ours(opset=23),
    "rewriter-ort": ours(target="onnxruntime"),
    "rewriter-int8": ours(target="onnxruntime", precision="int8"),
    "onnxscript": Tool("onnxscript.optimizer", lambda module, model: module.optimize(model)),
    "onnxslim": Tool("onnxslim", lambda module, model: module.slim(model)),
    "onnxsim": Tool("onnxsim", lambda module, model: module.simplify(model)[0]),
    "onnxoptimizer": Tool("onnxoptimizer", lambda module, model: module.optimize(model)),
    "ort-transformers": Tool("onnxruntime.transformers.optimizer", optimize_transformer),
    "ort-int8": Tool("onnxruntime.quantization", quantize_dynamic, is_exact=False),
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
    context.set_forkserver_preload(
        [__name__, *(tool.module for tool in TOOLS.values() if "onnxruntime" not in tool.module)]
    )
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(run_here, name, source, target, repeat).result()
