"""What `rewriter optimize` tells about its work."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .terminal import say, say_table, say_wrapped
from .verify import say_verification

if TYPE_CHECKING:
    from rewriter import Report, Verification
    from rewriter.graph.bundle import Bundle

MAX_OPERATORS = 12  # the JSON has all
MAX_RULES = 12
ATTENTION_OPSET = 23


def file_bytes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def hints(result: Bundle, report: Report) -> list[str]:
    """The options that would unlock more."""
    from rewriter.graph.model import Model
    from rewriter.opsets import newest_runnable_opset

    found, graph = [], result.proto.graph
    is_unfused = report.attention_blocks > report.attention_blocks_fused
    if is_unfused and Model(result).opset < ATTENTION_OPSET <= newest_runnable_opset(result)[0]:
        found.append(f"--opset {ATTENTION_OPSET} allows fusing attention blocks into the Attention operator.")
    defaults = {info.name for info in graph.input} & {tensor.name for tensor in graph.initializer}
    if defaults and result.proto.ir_version >= 4:
        found.append(
            f"--freeze-defaults makes constants of the inputs that have a default ({len(defaults)})."
        )
    if any(entry.key.endswith("stack_trace") for node in graph.node for entry in node.metadata_props):
        found.append("--strip-metadata removes the exporter's stack traces and their local paths.")
    return found


def say_summary(report: Report, outcome: Mapping[str, Any], verification: Verification | None) -> None:
    from rich.filesize import decimal

    from rewriter.engine.report import FIXED_POINT

    before, after = report.operators_before, report.operators_after
    changed = sorted(
        (name for name in before | after if before[name] != after[name]),
        key=lambda name: (name in before, -abs(after[name] - before[name]), name),  # new ones first
    )
    sizes = outcome["file_bytes_before"], outcome["file_bytes_after"]
    rows = [
        ("Size", *map(decimal, sizes), f"{sizes[1] / sizes[0] - 1:+.0%}"),
        _counts("Nodes", report.nodes_before, report.nodes_after),
        *(_counts(f"  {name}", before[name], after[name]) for name in changed[:MAX_OPERATORS]),
    ]
    if others := changed[MAX_OPERATORS:]:
        totals = (sum(counts[name] for name in others) for counts in (before, after))
        rows.append(_counts(f"  {len(others)} more", *totals))
    say_table(("", "Before", "After", "Change"), rows, numbers=True)
    say("")
    fired = [f"{name}({count:,})" for name, count in report.hits.most_common(MAX_RULES)]
    if len(report.hits) > MAX_RULES:
        fired.append(f"and {len(report.hits) - MAX_RULES} more")
    say_wrapped(f"Rules: {', '.join(fired) or 'none applied'}.")
    if report.attention_blocks:
        say(f"Attention: {report.attention_blocks_fused} of {report.attention_blocks} blocks fused.")
    if report.stop_reason != FIXED_POINT:
        say_wrapped(f"Stopped early: {report.stop_reason}.")
    if verification is not None:
        say_verification(verification)
    for label, key in (("Warning", "warnings"), ("Hint", "hints")):
        for text in outcome[key]:
            say_wrapped(f"{label}: {text}")
    say_wrapped(f"Wrote {' and '.join(map(str, outcome['files']))}")


def _counts(title: str, before: int, after: int) -> tuple[str, ...]:
    return title, f"{before:,}", f"{after:,}", f"{after - before:+,}"
