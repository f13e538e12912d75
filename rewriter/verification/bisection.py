"""Finds the first wrong rewrite."""

from __future__ import annotations

import bisect
from collections.abc import Callable

from ..engine import Report
from ..graph.bundle import Bundle
from .verifier import Verifier


def first_wrong_rewrite(
    verifier: Verifier, optimize: Callable[[int, Report], Bundle], rewrites: int
) -> tuple[str, str] | None:
    """The rule and the node, or None if the model is wrong before any rewrite.

    `optimize` stops after the given number of rewrites. After all `rewrites`, the model is known to be wrong.
    """

    def is_wrong(count: int) -> bool:
        return verifier.check(optimize(count, Report())).status == "different"

    optimize(bisect.bisect_left(range(rewrites), True, key=is_wrong), report := Report())
    return report.last_rewrite
