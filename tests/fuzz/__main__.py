"""Optimize random graphs and compare them with their originals in onnxruntime."""

import argparse
import sys
import time

from .campaign import check_seeds, describe_faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many graphs")
    parser.add_argument("--examples", type=int, default=2, help="how many to shrink of each kind of fault")
    args = parser.parse_args()

    start = time.monotonic()
    findings = check_seeds(range(args.start, args.start + args.count))
    seconds = time.monotonic() - start
    for text in describe_faults(findings, args.examples):
        print(text, flush=True)
    print("Rule hits:", ", ".join(f"{rule} {count}" for rule, count in findings.hits.most_common()))
    failed = sum(map(len, findings.seeds.values()))
    print(f"{failed} of {findings.checked} graphs failed in {seconds:.0f} s.", end=" ")
    print(f"onnxruntime could not run {args.count - findings.checked} more.")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
