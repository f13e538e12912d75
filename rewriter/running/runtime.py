"""Running a model in onnxruntime, as it is written."""

from __future__ import annotations

import contextlib
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from onnx import ModelProto

from ..files import write
from ..graph.bundle import Bundle

MAX_SECONDS = 120  # for one run: made-up inputs may keep a Loop from ever ending
Feed: TypeAlias = Mapping[str, Any]
Outputs: TypeAlias = dict[str, Any]


class RunError(Exception):
    """onnxruntime refuses the model or the inputs."""

    def __init__(self, cause: object) -> None:
        text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S+ failed:", "", str(cause))
        text = re.sub(r"/\S+\.(cc|h):\d+ [^(]*\([^)]*\)( const)?", "", text)  # places in its own source
        super().__init__(" ".join(text.split())[:400])


class TooSlowError(RunError):
    """A run was stopped."""


class Runner:
    """A model, or the path of one, that is ready to run. Raises RunError."""

    def __init__(self, model: ModelProto | Path) -> None:
        try:
            import onnxruntime  # an optional dependency, and slow to import
        except ImportError:
            raise RunError("onnxruntime is not installed. Run: pip install 'rewriter[verify]'") from None
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.intra_op_num_threads = 1  # starts at once, and sums in one order
        self._run_options = onnxruntime.RunOptions()
        self._run_options.log_severity_level = 4
        source = model if isinstance(model, Path) else model.SerializeToString()
        try:
            self._session = onnxruntime.InferenceSession(
                source, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # onnxruntime's exceptions have no base of their own
            raise RunError(error) from None

    def run(self, feed: Feed) -> Outputs:
        self._run_options.terminate = False
        timer = threading.Timer(MAX_SECONDS, setattr, (self._run_options, "terminate", True))
        timer.start()
        try:
            results = self._session.run(None, dict(feed), self._run_options)
        except Exception as error:
            if self._run_options.terminate:
                raise TooSlowError(f"it was stopped after {MAX_SECONDS} s") from None
            raise RunError(error) from None
        finally:
            timer.cancel()
        return {output.name: result for output, result in zip(self._session.get_outputs(), results)}

    def close(self) -> None:
        del self._session


@contextlib.contextmanager
def running(bundle: Bundle) -> Iterator[Runner]:
    """Held weights pass through a temporary file, so that only onnxruntime has them all in memory."""
    with tempfile.TemporaryDirectory(prefix="rewriter-") as folder:
        source = (
            write(bundle, Path(folder, "model.onnx"), external_data=True)[0] if bundle.held else bundle.proto
        )
        with contextlib.closing(Runner(source)) as runner:
            yield runner


def run_once(bundle: Bundle, feed: Feed) -> Outputs:
    with running(bundle) as runner:
        return runner.run(feed)
