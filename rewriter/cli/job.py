"""One model on its way from file to file."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .terminal import progress

if TYPE_CHECKING:
    from rewriter import Report, Verification
    from rewriter.graph.bundle import Bundle
    from rewriter.reporting import Recorder


@dataclasses.dataclass
class Outcome:
    report: Report
    verification: Verification | None
    files: list[Path]
    file_bytes_before: int
    file_bytes_after: int
    warnings: list[str]
    hints: list[str]
    recorder: Recorder | None

    def to_dict(self) -> dict[str, object]:
        own = {name: value for name, value in vars(self).items() if name not in ("report", "recorder")}
        verification = None if self.verification is None else dataclasses.asdict(self.verification)
        return {**self.report.to_dict(), **own, "verification": verification}


@dataclasses.dataclass
class Job:
    """What the command does around `rewriter.optimize`."""

    external_data: bool | None
    verification: Mapping[str, Any] | None  # the arguments for it, if it is wanted
    records: bool  # what a page about the run needs
    quiet: bool

    def run(self, source: Path, output: Path, options: Mapping[str, Any], title: str = "") -> Outcome:
        import rewriter
        from rewriter.files import check_destination, read, write

        report, recorder = rewriter.Report(), None
        if self.records:
            from rewriter.reporting import Recorder

            recorder = Recorder(report)

        def optimizing() -> str:
            is_done = self.verification is not None and report.total_seconds
            return "Verifying" if is_done else f"Optimizing: {report.rewrites:,} rewrites"

        def step(describe: Callable[[], str]) -> contextlib.AbstractContextManager[None]:
            return progress(lambda: title + (report.stage or describe()), not self.quiet)

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            with step(lambda: "Reading"):
                bundle = read(source)
            check_destination(output)
            bytes_before = size_on_disk(source, bundle)
            with step(optimizing), contextlib.closing(recorder) if recorder else contextlib.nullcontext():
                result, verification = self._optimize(bundle, **options, report=report, watcher=recorder)
            with step(lambda: "Saving"):
                files = write(result, output, self.external_data)
        said = list(dict.fromkeys(str(warning.message) for warning in caught))
        hints = _hints(result, report, options)
        return Outcome(report, verification, files, bytes_before, _file_bytes(files), said, hints, recorder)

    def _optimize(self, bundle: Bundle, **options: Any) -> tuple[Bundle, Verification | None]:
        import rewriter

        if self.verification is None:
            return rewriter.optimize(bundle, **options), None
        return rewriter.optimize_and_verify(bundle, **self.verification, **options)


def size_on_disk(path: Path, model: Bundle) -> int:
    """Of a model that was read from `path`, with its data files."""
    from rewriter.files.reading import data_paths

    return _file_bytes([path, *(data_paths(path) if model.external else ())])


def _file_bytes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def _hints(result: Bundle, report: Report, options: Mapping[str, Any]) -> list[str]:
    """The options that would unlock more."""
    found, graph = [], result.proto.graph
    if report.attention_blocks > report.attention_blocks_fused and "target" not in options:
        found.append(
            "--target onnxruntime makes the model faster there, with its attention blocks fused. "
            "`rewriter targets` lists the other runtimes."
        )
    defaults = {info.name for info in graph.input} & {tensor.name for tensor in graph.initializer}
    if defaults and result.proto.ir_version >= 4:
        found.append(
            f"--freeze-defaults makes constants of the inputs that have a default ({len(defaults)})."
        )
    if any(entry.key.endswith("stack_trace") for node in graph.node for entry in node.metadata_props):
        found.append("--strip-metadata removes the exporter's stack traces and their local paths.")
    return found
