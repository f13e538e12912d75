"""Time every way into the optimizer, from a tiny model to a large one, beside onnxsim."""

import argparse
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx
import onnx_ir as ir

import rewriter

from . import options
from .markdown import number, provenance, table
from .suites import gather
from .tools import TOOLS


def shell(program: str, *arguments: str | Path) -> None:
    subprocess.run(
        [Path(sysconfig.get_path("scripts"), program), *arguments], check=True, capture_output=True
    )


def optimize_command(path: Path, with_page: bool = False) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        page = ["--report", Path(scratch, "report.html")] if with_page else []
        shell("rewriter", "optimize", path, "-o", Path(scratch, path.name), *page)


def onnxsim_command(path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        shell("onnxsim", path, Path(scratch, path.name))


def with_optimized(path: Path) -> tuple:
    model = onnx.load(path)
    return model, rewriter.optimize(model)


def with_busiest_rule(path: Path) -> tuple:
    model, report = onnx.load(path), rewriter.Report()
    rewriter.optimize(model, report=report)
    return model, max(report.seconds, key=report.seconds.get)


def loaded(path: Path) -> tuple:
    return (onnx.load(path),)


# name: (the call that is timed, how to make its arguments)
INTERFACES = {
    "ModelProto": (TOOLS["rewriter"], loaded),
    "onnx-ir": (TOOLS["rewriter"], lambda path: (ir.load(path),)),
    "opset=23": (TOOLS["rewriter@23"], loaded),
    "opset=11": (lambda model: rewriter.optimize(model, opset=11), loaded),
    "target=onnxruntime": (TOOLS["rewriter-ort"], loaded),
    "precision=float16": (lambda model: rewriter.optimize(model, precision="float16"), loaded),
    "precision=int8": (TOOLS["rewriter-int8"], loaded),
    "infer_shapes": (lambda model: rewriter.infer_shapes(model), loaded),
    "verify": (lambda *models: rewriter.verify(*models), with_optimized),
    "explain": (lambda model, rule: rewriter.explain(model, rule), with_busiest_rule),
    "command": (optimize_command, lambda path: (path,)),
    "command --report": (lambda path: optimize_command(path, with_page=True), lambda path: (path,)),
    "diff command": (lambda path: shell("rewriter", "diff", path, path), lambda path: (path,)),
    "onnxsim": (TOOLS["onnxsim"], loaded),
    "onnxsim-command": (onnxsim_command, lambda path: (path,)),
}


def best_milliseconds(call: Callable, prepare: Callable, path: Path, repeat: int) -> float:
    """By the clock, since the commands work in other processes."""
    times = []
    for _ in range(repeat):
        arguments = prepare(path)
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return min(times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_models(parser)
    options.add_list(parser, "--interfaces", INTERFACES)
    parser.add_argument("--repeat", type=int, default=3, help="time the best of so many calls")
    parser.set_defaults(models=["views", "gemma3", "minilm"])
    parser.add_argument("--large", action="store_true", help="add SmolLM2-135M, a file of 525 MiB")
    args = parser.parse_args()

    paths = gather("corpus", args.models, args.corpus) + (gather("large") if args.large else [])
    rows = (
        [name, *(number(best_milliseconds(*INTERFACES[name], path, args.repeat)) for path in paths)]
        for name in args.interfaces
    )
    print(table(["Milliseconds", *(path.stem for path in paths)], rows))
    print(f"\n{provenance(['rewriter', 'onnxsim'])}")


if __name__ == "__main__":
    main()
