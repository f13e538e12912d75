"""Optimize random graphs and compare them with their originals in onnxruntime."""

import argparse
import sys
import time

from rewriter.plugins import built_in_rules

from .campaign import Findings, check_seeds, describe_faults

REPORT_EVERY = 5000


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many graphs")
    parser.add_argument("--examples", type=int, default=2, help="how many to shrink of each kind of fault")
    args = parser.parse_args()

    start = time.monotonic()
    findings, seeds = Findings(), range(args.start, args.start + args.count)
    for first in range(0, args.count, REPORT_EVERY):
        findings.add(part := check_seeds(seeds[first : first + REPORT_EVERY]))
        print(f"{findings.checked} checked", dict(part.seeds) or "", file=sys.stderr, flush=True)
    seconds = time.monotonic() - start
    for text in describe_faults(findings, args.examples):
        print(text, flush=True)
    print("Rule hits:", ", ".join(f"{rule} {count}" for rule, count in findings.hits.most_common()))
    print(
        "Never reached:", ", ".join(rule.name for rule in built_in_rules() if rule.name not in findings.hits)
    )
    print("Runs that met a stated limit:", dict(findings.excused) or "none")
    failed = sum(map(len, findings.seeds.values()))
    print(f"{failed} of {findings.checked} graphs failed in {seconds:.0f} s.", end=" ")
    print(f"onnxruntime could not run {args.count - findings.checked} more.")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
