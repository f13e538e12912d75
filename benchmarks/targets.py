"""How many models give the right result in each runtime: as they are, by default, and with its target."""

import argparse
import functools
import importlib
import sys
from collections import Counter

import onnx

import rewriter

from . import options
from .cases import Case, session
from .markdown import one_line, provenance, table
from .runtimes import RUNTIMES, verdict
from .suites import gather

# Two draw random numbers or are chaotic, and int8 kernels round differently in each runtime.
INCOMPARABLE = ("kokoro", "piper", "minilm_int8")
COLUMNS = ("Original", "Default", "With its target")


def measure(case: Case, runtimes: list[str]) -> dict[tuple[str, str], str]:
    feeds, reference = case.feeds(), session(case.model)
    expected = [reference.run(None, feed) for feed in feeds]

    @functools.cache
    def result(target: str | None) -> onnx.ModelProto:
        return rewriter.optimize(case.model, target=target) if target else case.model

    return {
        (runtime, column): verdict(runtime, result(target), feeds, expected)
        for runtime in runtimes
        for column, target in zip(COLUMNS, (None, "portable", RUNTIMES[runtime].target))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_list(parser, "--runtimes", RUNTIMES)
    options.add_models(parser)
    args = parser.parse_args()
    for runtime in args.runtimes:
        if not RUNTIMES[runtime].is_installed:
            sys.exit(f"{runtime} is not installed. benchmarks/runtimes.py says how to install it.")
        importlib.import_module(RUNTIMES[runtime].module)  # once, not in each forked process
    paths = [path for path in gather("corpus", args.models, args.corpus) if path.stem not in INCOMPARABLE]
    right, lost = Counter(), Counter()
    for path in paths:
        verdicts = measure(Case.load(path), args.runtimes)
        for (runtime, column), said in verdicts.items():
            right[runtime, column] += said == "ok"
            if said != "ok" and column != "Original":
                lost[runtime] += verdicts[runtime, "Original"] == "ok"
                print(f"{path.stem}, {runtime}, {column.lower()}: {one_line(said)}", file=sys.stderr)
    rows = ([RUNTIMES[name].title, *(right[name, c] for c in COLUMNS), lost[name]] for name in args.runtimes)
    print(table([f"Right, of {len(paths)}", *COLUMNS, "Lost"], rows), provenance(["rewriter"]), sep="\n\n")


if __name__ == "__main__":
    main()
