"""The target that a caller's options mean."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from onnx import helper

from ..errors import OptionError, suggest
from ..operators.schemas import NEWEST_OPSET, OLDEST_OPSET
from .mnn import MNN
from .onnxruntime import ONNXRUNTIME
from .onnxruntime_1_17 import ONNXRUNTIME_1_17
from .opencv import OPENCV
from .openvino import OPENVINO
from .portable import PORTABLE
from .target import Target
from .tract import TRACT

TARGETS = {
    target.name: target for target in (PORTABLE, ONNXRUNTIME, ONNXRUNTIME_1_17, OPENVINO, TRACT, OPENCV, MNN)
}


def choose_target(
    given: str | Target, without: Sequence[str] = (), opset: int | None = None, shipped: Iterable[Target] = ()
) -> Target:
    """`shipped` is the targets of plugins, which take the place of built-in ones of their names."""
    known = TARGETS | {target.name: target for target in shipped}
    if not isinstance(given, str | Target):
        raise OptionError(f"target takes a name or a rewriter.Target, not {given!r}.")
    if isinstance(given, str) and given not in known:
        raise OptionError(f"There is no target {given!r}. {suggest(given, known)}")
    target = known[given] if isinstance(given, str) else given
    changes: dict[str, Any] = {"without": [*target.without, *without]} if without else {}
    if (newest := _newest_opset(target)) != target.opset:
        changes["opset"] = newest
    if opset is not None:
        if not OLDEST_OPSET <= opset <= (last := min(newest or NEWEST_OPSET, NEWEST_OPSET)):
            subject = f" for the target {target.name!r}" if newest else ""
            raise OptionError(
                f"Cannot convert to opset {opset}{subject}. Choose one from {OLDEST_OPSET} to {last}."
            )
        changes["opset"] = int(opset)
        if target is PORTABLE:  # to ask for an opset is to ask for its kernels
            changes["avoids"] = ()
    return dataclasses.replace(target, **changes) if changes else target


def _newest_opset(target: Target) -> int | None:
    """An IR version also bounds the opset."""
    if target.ir_version is None:
        return target.opset
    newest = max(row[2] for row in helper.VERSION_TABLE if row[1] <= target.ir_version)
    return min(newest, target.opset or newest)
