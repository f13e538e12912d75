"""Whether an optimized model is right, decided by onnx and onnxruntime alone."""

import numpy as np
import onnx

from .cases import Case, all_nodes, session

# The largest error allowed, as a share of the expected tensor's largest finite magnitude.
TOLERANCE = {"float16": 2e-2, "float32": 2e-4, "float64": 1e-9}


def difference(want: np.ndarray, got: np.ndarray, tolerance: float | None) -> str | None:
    if (want.shape, want.dtype) != (got.shape, got.dtype):
        return f"{got.dtype}{list(got.shape)} for {want.dtype}{list(want.shape)}"
    if want.dtype.kind != "f":
        return None if np.array_equal(want, got) else "values differ"
    finite = np.isfinite(want)
    if not np.array_equal(want[~finite], got[~finite], equal_nan=True):
        return "NaN or infinity lost"
    allowed = tolerance or TOLERANCE[want.dtype.name]
    want, got = want[finite].astype(np.float64), got[finite].astype(np.float64)
    error = np.abs(want - got).max(initial=0) / np.abs(want).max(initial=1e-3)
    return None if error <= allowed else f"relative error {error:.2g}"


def interface(model: onnx.ModelProto) -> tuple:
    stored = {tensor.name for tensor in model.graph.initializer} if model.ir_version < 4 else ()
    inputs = [value for value in model.graph.input if value.name not in stored]
    return (
        [(value.name, value.type.tensor_type.elem_type) for value in [*inputs, *model.graph.output]],
        [[max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim] for value in inputs],
    )


def passes_full_check(model: onnx.ModelProto) -> bool:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def domains(model: onnx.ModelProto) -> set[str]:
    return {node.domain for node in all_nodes(model)}


class Judge:
    def __init__(self, case: Case):
        self.case = case
        self.feeds = case.feeds()
        self.expected = self.outputs(case.model)
        self.strict = passes_full_check(case.model)

    def outputs(self, model: onnx.ModelProto) -> list[np.ndarray]:
        runner = session(model)
        return [output for feed in self.feeds for output in runner.run(None, feed)]

    def verdict(self, result: onnx.ModelProto) -> str:
        """Return "ok", or "KIND: details"."""
        if interface(result) != interface(self.case.model):
            return "wrong: inputs or outputs changed"
        try:
            onnx.checker.check_model(result, full_check=self.strict)
            actual = self.outputs(result)
        except Exception as error:  # onnxruntime's exceptions share no narrower base
            return f"invalid: {error}"
        for want, got in zip(self.expected, actual):
            if how := difference(want, got, self.case.spec.get("tolerance")):
                return f"wrong: {how}"
        if added := domains(result) - domains(self.case.model) - {""}:
            return f"unportable: operators from {', '.join(sorted(added))}"
        return "ok"
