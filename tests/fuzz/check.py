"""Hold the optimizer to its promise on one generated case."""

import contextlib
import dataclasses
import re
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

import rewriter
from rewriter.engine.report import FIXED_POINT
from rewriter.testing import operators

from . import limits, rounding
from .generate import FUSING_OPSET, Case
from .isolation import Died, apart
from .runtime import run, session, with_inner_outputs
from .shapes import contradiction

Runs = dict[int, dict[str, np.ndarray]]  # every value of the main graph, in each run


class Fault(Exception):
    def __init__(self, kind: str, details: str):
        super().__init__(kind, details)
        self.kind, self.details = kind, details


def reference_runs(case: Case) -> Runs:
    """Run the original. Where onnxruntime refuses, or is not as the generator meant, nothing is promised."""
    runs = {}
    with contextlib.suppress(Exception):
        runner = session(with_inner_outputs(case.model))
        for index, feed in case.feeds.items():
            with contextlib.suppress(Exception):
                runs[index] = feed | run(runner, feed)
    return {
        index: arrays
        for index, arrays in runs.items()
        if all(case.values[name].has_shape_of(array, index) for name, array in arrays.items())
    }


@contextlib.contextmanager
def blame_exceptions_on(stage: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        kernel = re.search(r"while running (\w+) node", str(error))
        place = kernel[1] if kernel else f"{Path(frame.filename).name}, {frame.name}"
        kind = f"{stage} raises {type(error).__name__} in {place}"
        raise Fault(kind, str(error).strip()) from error


def check_shapes(kind: str, model: onnx.ModelProto, runs: Runs) -> None:
    for arrays in runs.values():
        if how := contradiction(model, arrays):
            raise Fault(kind, how)


def opset_of(model: onnx.ModelProto) -> int | None:
    return next((entry.version for entry in model.opset_import if not entry.domain), None)


def check_interface(case: Case, result: onnx.ModelProto) -> None:
    def interface(model: onnx.ModelProto) -> list:
        values = [*model.graph.input, *model.graph.output]
        types = [(value.name, value.type.tensor_type.elem_type) for value in values]
        fixed = [[dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in model.graph.input]
        return [types, fixed]

    if (before := interface(case.model)) != (after := interface(result)):
        raise Fault("the interface changes", f"{before} becomes {after}")
    old, new = opset_of(case.model), opset_of(result)
    asked = case.options.get("opset", old)  # on the way up, a kernel's last opset may be in the way
    if "target" not in case.options and not min(old, asked) <= new <= asked:
        raise Fault("the opset is wrong", f"{old} becomes {new}")
    if left := set(case.options.get("without", ())) & operators(result).keys():
        raise Fault("an operator that was to go is still there", str(left))


def checker_complaint(model: onnx.ModelProto) -> str | None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error).strip()
    return None


def default_refusal(model: onnx.ModelProto) -> str | None:
    """Why onnxruntime does not load the model with its own optimizations on."""
    try:
        session(model, optimizes=True)
    except Exception as error:
        return str(error).strip()
    return None


def check_output(case: Case, index: int, name: str, want: np.ndarray, got: np.ndarray) -> None:
    def fault(kind: str, how: str) -> Fault:
        fed = {name: array.shape for name, array in case.feeds[index].items()}
        return Fault(kind, f"{name} {how}, with inputs {fed}")

    if (want.dtype, want.shape) != (got.dtype, got.shape):
        raise fault("wrong shape", f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}")
    if want.tobytes() == got.tobytes():
        return
    tolerance = case.values[name].tolerance
    if want.dtype.kind != "f" and not tolerance:
        wrong = want != got
    else:  # an integer that is made of a rounded float gets no allowance, but may be sensitive
        gaps, allowed = (
            rounding.gaps(want, got),
            rounding.allowance(want, tolerance) * (want.dtype.kind == "f"),
        )
        if tolerance and (gaps > allowed).any():
            allowed += rounding.sensitivity(case, case.feeds[index], name, want)
        wrong = gaps > allowed
    if wrong.any():
        finite = np.isfinite(want[wrong]) & np.isfinite(got[wrong])
        kind = "wrong values" if finite.any() else "NaN or infinity hidden or introduced"
        raise fault(kind, f"has {got[wrong][:4]} for {want[wrong][:4]}")


def check_result(case: Case, result: onnx.ModelProto, runs: Runs, excused: Counter, is_warned: bool) -> None:
    check_interface(case, result)
    if (complaint := checker_complaint(result)) and not checker_complaint(case.model):
        raise Fault("onnx's checker refuses the result", complaint)
    with blame_exceptions_on("loading the result"):
        runner = session(result)
    refusal = None if case.crashes_default_session else default_refusal(result)
    if refusal and not default_refusal(case.model):
        raise Fault("a default session refuses the result", refusal)
    for index, expected in runs.items():
        try:
            with blame_exceptions_on("running the result"):
                outputs = run(runner, case.feeds[index])
        except Fault as fault:
            if not (is_warned and limits.is_empty_attention(fault)):
                raise
            excused[limits.EMPTY_ATTENTION] += 1
            continue
        try:
            for name, got in outputs.items():
                check_output(case, index, name, expected[name], got)
        except Fault:
            if not (limit := limits.limit_met(case.model, result, case.feeds[index], expected, is_warned)):
                raise
            excused[limit] += 1
        check_shapes("the result declares a wrong shape", result, {index: case.feeds[index] | outputs})


def optimize(model: onnx.ModelProto, options: dict, hits: Counter) -> tuple[onnx.ModelProto | None, bool]:
    """The result, unless an option cannot be met, and whether the report warns of a limit."""
    report, result = rewriter.Report(), None
    refusals = [rewriter.OptionError] if options and options.get("opset") != FUSING_OPSET else []
    with blame_exceptions_on("optimize"), warnings.catch_warnings(), contextlib.suppress(*refusals):
        warnings.filterwarnings("ignore", "The result is at opset")
        result = rewriter.optimize(model, report=report, **options)
    hits.update(report.hits)
    if report.stop_reason != FIXED_POINT:
        raise Fault("rules chase each other", report.stop_reason)
    return result, bool(options and report.limits)


def check(case: Case, runs: Runs, hits: Counter, excused: Counter) -> None:
    """Raise the first Fault. Count the rules that fired, and the runs that met a stated limit."""
    before = case.model.SerializeToString()
    with blame_exceptions_on("infer_shapes"):
        annotated = rewriter.infer_shapes(case.model)
    check_shapes("infer_shapes is wrong", annotated, runs)
    result, is_warned = optimize(case.model, case.options, hits)
    if case.model.SerializeToString() != before:
        raise Fault("the caller's model changes", "")
    if result is None:
        excused["an option was refused"] += 1
        return
    check_result(case, result, runs, excused, is_warned)
    lasting = case.options | ({"opset": opset_of(result)} if "opset" in case.options else {})
    again, _ = optimize(result, lasting, late_hits := Counter())
    if again is None or again.SerializeToString() != result.SerializeToString():
        raise Fault("a second run changes the model", f"by {sorted(late_hits) or 'no rule'}")


def find_fault(case: Case, runs: Runs, hits: Counter, excused: Counter) -> Fault | None:
    try:
        check(case, runs, hits, excused)
    except Fault as fault:
        return fault
    return None


def examine_apart(case: Case) -> tuple[Runs, Fault | None]:
    """Slower than `find_fault`, but it survives crashes and knows whose they are."""
    try:
        runs = apart(reference_runs, case)
    except Died:
        return {}, None
    try:
        apart(default_refusal, case.model)
    except Died:
        case = dataclasses.replace(case, crashes_default_session=True)
    try:
        return runs, apart(find_fault, case, runs, Counter(), Counter()) if runs else None
    except Died as death:
        return runs, Fault("a crash or a hang", str(death))
