"""Running a model in onnxruntime, as it is written."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import onnxruntime
from onnx import ModelProto

Feed: TypeAlias = Mapping[str, Any]


class RunError(Exception):
    """onnxruntime refuses the model or the inputs."""

    def __init__(self, cause: Exception) -> None:
        text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(cause))
        super().__init__(" ".join(text.split())[:400])


class Runner:
    """A model, or the path of one, that is ready to run. Raises RunError."""

    def __init__(self, model: ModelProto | str) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.intra_op_num_threads = 1  # starts at once, and sums in one order
        source = model if isinstance(model, str) else model.SerializeToString()
        try:
            self._session = onnxruntime.InferenceSession(
                source, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # onnxruntime's exceptions have no base of their own
            raise RunError(error) from None

    def run(self, feed: Feed) -> dict[str, Any]:
        """The outputs by name."""
        try:
            results = self._session.run(None, dict(feed))
        except Exception as error:
            raise RunError(error) from None
        return {output.name: result for output, result in zip(self._session.get_outputs(), results)}
