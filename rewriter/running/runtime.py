"""Running a model in onnxruntime."""

from __future__ import annotations

import contextlib
import re
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from onnx import ModelProto

from ..files.writing import write_scratch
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
    """A model, or the path of one, that is ready to run. Raises RunError.

    It runs as it is written, unless `optimizing` asks for what a default session does to it. One thread starts
    at once, and sums in one order. `profile` is the start of the path of onnxruntime's trace.
    """

    def __init__(
        self,
        model: ModelProto | Path,
        optimizing: bool = False,
        threads: int = 1,
        profile: Path | None = None,
    ) -> None:
        try:
            import onnxruntime  # an optional dependency, and slow to import
        except ImportError:
            raise RunError("onnxruntime is not installed. Run: pip install onnxruntime") from None
        options = onnxruntime.SessionOptions()
        if not optimizing:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.intra_op_num_threads = threads
        # Or the threads of a session that has just run would take the cores from the next one.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if profile:
            options.enable_profiling, options.profile_file_prefix = True, str(profile)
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

    def time(self, feed: Feed) -> float:
        """The seconds of one more run on inputs that are known to work."""
        start = time.perf_counter()
        self._session.run(None, feed)
        return time.perf_counter() - start

    def end_profile(self) -> Path:
        return Path(self._session.end_profiling())

    def close(self) -> None:
        del self._session


class Staged(NamedTuple):
    """A model whose weights are in a temporary folder, where edited copies of it find them too."""

    proto: ModelProto
    folder: Path

    def copy(self) -> Staged:
        proto = ModelProto()
        proto.CopyFrom(self.proto)
        return Staged(proto, self.folder)

    def write(self) -> Path:
        path = self.folder / "model.onnx"
        path.write_bytes(self.proto.SerializeToString())
        return path

    def start(self, optimizing: bool = False) -> contextlib.closing[Runner]:
        return contextlib.closing(Runner(self.write(), optimizing))

    def run(self, feeds: Iterable[Feed], optimizing: bool = False) -> list[Outputs]:
        with self.start(optimizing) as runner:
            return [runner.run(feed) for feed in feeds]


@contextlib.contextmanager
def staged(bundle: Bundle) -> Iterator[Staged]:
    """The weights pass through a file, so that only onnxruntime has them all in memory."""
    with tempfile.TemporaryDirectory(prefix="rewriter-") as folder:
        yield Staged(write_scratch(bundle, Path(folder, "weights")), Path(folder))


@contextlib.contextmanager
def running(bundle: Bundle) -> Iterator[Runner]:
    with staged(bundle) as model, model.start() as runner:
        yield runner
