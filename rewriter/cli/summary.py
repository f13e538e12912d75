"""What `rewriter optimize` tells about its work."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .terminal import say, say_table, say_wrapped
from .verify import say_verification

if TYPE_CHECKING:
    from .job import Outcome

MAX_OPERATORS = 12
MAX_RULES = 12
MAX_NODES = 3
SEE_ALL = "--verbose shows all"


def say_summary(outcome: Outcome, verbose: bool) -> None:
    from rewriter.engine.report import FIXED_POINT

    report = outcome.report
    sizes = outcome.file_bytes_before, outcome.file_bytes_after
    say_counts(("Before", "After"), sizes, report.operators_before, report.operators_after, verbose)
    say("")
    fired = [f"{name}({count:,})" for name, count in report.hits.most_common()]
    say_wrapped(f"Rules: {_listed(fired, None if verbose else MAX_RULES) or 'none applied'}.")
    if report.attention_blocks_fused:
        say(f"Attention: {report.attention_blocks_fused} of {report.attention_blocks} blocks fused.")
    _say_left_wide(report.left_wide, verbose)
    if report.stop_reason != FIXED_POINT:
        say_wrapped(f"Stopped early: {report.stop_reason}.")
    if outcome.verification is not None:
        say_verification(outcome.verification)
    for label, lines in (("Limit", report.limits), ("Warning", outcome.warnings), ("Hint", outcome.hints)):
        for text in lines:
            say_wrapped(f"{label}: {text}")
    say_wrapped(f"Wrote {' and '.join(map(str, outcome.files))}")


def say_counts(
    titles: tuple[str, str], sizes: tuple[int, int], before: Counter[str], after: Counter[str], verbose: bool
) -> None:
    """The table of two models' sizes, nodes and the operators whose counts differ."""
    from rich.filesize import decimal

    changed = sorted(
        (name for name in before | after if before[name] != after[name]),
        key=lambda name: (name in before, -abs(after[name] - before[name]), name),  # new ones first
    )
    shown = len(changed) if verbose or len(changed) == MAX_OPERATORS + 1 else MAX_OPERATORS
    rows = [
        ("Size", *map(decimal, sizes), percent(*sizes)),
        _counts("Nodes", before.total(), after.total()),
        *(_counts(f"  {name}", before[name], after[name]) for name in changed[:shown]),
    ]
    if others := changed[shown:]:
        totals = (sum(counts[name] for name in others) for counts in (before, after))
        rows.append(_counts(f"  {len(others)} more ({SEE_ALL})", *totals))
    say_table(("", *titles, "Change"), rows, numbers=True)


def percent(before: int, after: int) -> str:
    change = round(100 * (after - before) / max(before, 1))
    return f"{change:+}%" if change else "0%"


def _say_left_wide(reasons: Mapping[str, str], verbose: bool) -> None:
    by_reason = defaultdict(list)
    for node, reason in reasons.items():
        by_reason[reason].append(node)
    for reason, nodes in by_reason.items():
        say_wrapped(f"Left wide, as {reason}: {_listed(nodes, None if verbose else MAX_NODES)}.")


def _listed(names: list[str], limit: int | None) -> str:
    hidden = len(names) - len(shown := names[:limit])
    return ", ".join(shown) + (f" and {hidden:,} more ({SEE_ALL})" if hidden else "")


def _counts(title: str, before: int, after: int) -> tuple[str, ...]:
    return title, f"{before:,}", f"{after:,}", f"{after - before:+,}" if after != before else "0"
