"""The target that a caller's options mean."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ..errors import OptionError, suggest
from .onnxruntime import ONNXRUNTIME
from .portable import PORTABLE
from .target import Target

TARGETS = {target.name: target for target in (PORTABLE, ONNXRUNTIME)}


def choose_target(given: str | Target, without: Sequence[str] = (), opset: int | None = None) -> Target:
    if not isinstance(given, str | Target):
        raise OptionError(f"target takes a name or a rewriter.Target, not {given!r}.")
    if isinstance(given, str) and given not in TARGETS:
        raise OptionError(f"There is no target {given!r}. {suggest(given, TARGETS)}")
    target = TARGETS[given] if isinstance(given, str) else given
    if target is PORTABLE and opset is not None:  # to ask for an opset is to ask for its kernels
        target = dataclasses.replace(target, avoids=())
    return dataclasses.replace(target, without=[*target.without, *without]) if without else target
