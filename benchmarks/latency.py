"""Time each tool's result of the full-size models, beside the original. Fails if an exact result of ours is wrong."""

import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import options
from .cases import Case, session
from .markdown import number, provenance, table
from .timing import take_turn, typical_times
from .tools import TOOLS, run_apart
from .workloads import MODELS, fetch

DEFAULT_TOOLS = "rewriter,rewriter-ort,onnxslim,onnxsim,ort-transformers,rewriter-int8,ort-int8"
MAX_ERROR = 1e-3
FEWEST_TURNS = 5
ORIGINAL = "original"
METHOD = f"""\
Each figure is a result's time over the original's, in a default onnxruntime session on one thread. The models are timed
in turns, by CPU time. `rewriter-ort` is `target="onnxruntime"`, and `rewriter-int8` adds `precision="int8"`.
`ort-transformers` is onnxruntime's transformer optimizer, and `ort-int8` its `quantize_dynamic`. The error, in
brackets, is the norm of the first output's difference over the norm of that output, on random inputs. A result that
should be exact counts as failed past {MAX_ERROR}. So does one whose output has another length, as piper's has
in int8. A mean covers the workloads on which the tool did not fail."""


class Figure(NamedTuple):
    time: float  # over the original's
    error: float


def optimized_sessions(path: Path, tools: list[str]) -> dict:
    runners = {ORIGINAL: session(path, optimized=True)}
    with tempfile.TemporaryDirectory() as scratch:
        for tool in tools:
            try:
                run_apart(tool, path, target := Path(scratch, f"{tool}.onnx"))
                runners[tool] = session(target, optimized=True)
            except Exception as error:  # a tool's failure is a result
                print(f"{tool} fails on {path.stem}: {str(error)[:200]}", file=sys.stderr)
    return runners


def error_of(runner, feed: dict, want: np.ndarray) -> float:
    try:
        got = runner.run(None, feed)[0]
    except Exception:  # onnxruntime's exceptions share no narrower base
        return np.inf
    return float(np.linalg.norm(got - want) / np.linalg.norm(want)) if got.shape == want.shape else np.inf


def race(runners: dict, feed: dict, seconds: float) -> tuple[float, dict[str, Figure]]:
    """The original's seconds, and the figures of the tools whose result is right."""
    want = runners[ORIGINAL].run(None, feed)[0]
    errors = {tool: error_of(runner, feed, want) for tool, runner in runners.items()}
    limits = {tool: MAX_ERROR if tool == ORIGINAL or TOOLS[tool].is_exact else 10 for tool in runners}
    right = {tool: runner for tool, runner in runners.items() if errors[tool] <= limits[tool]}
    turns: list[dict[str, float]] = []
    while len(turns) < FEWEST_TURNS or sum(turn[ORIGINAL] for turn in turns) < seconds:
        turns.append(take_turn(right, [feed]))
    times = typical_times(turns)
    return times[ORIGINAL], {tool: Figure(times[tool] / times[ORIGINAL], errors[tool]) for tool in right}


def cell(tool: str, figures: list[Figure]) -> str:
    if not figures:
        return "fails"
    time = f"{statistics.geometric_mean(figure.time for figure in figures):.2f}"
    error = statistics.geometric_mean(max(figure.error, 1e-9) for figure in figures)
    return time if TOOLS[tool].is_exact else f"{time} ({error:.2g})"


def last_token_share(path: Path, seconds: float) -> float:
    """A prefill that computes only the logits that generation reads, and the whole cache."""
    import rewriter

    case = Case.load(path)
    outputs = ["logits[:, -1:]", *(output.name for output in case.model.graph.output[1:])]
    models = {ORIGINAL: path, "cut": rewriter.optimize(case.model, outputs=outputs)}
    runners, feed = {name: session(model, optimized=True) for name, model in models.items()}, case.feeds()[0]
    assert error_of(runners["cut"], feed, runners[ORIGINAL].run(None, feed)[0][:, -1:]) <= MAX_ERROR
    times = typical_times([take_turn(runners, [feed]) for _ in range(FEWEST_TURNS + int(3 * seconds))])
    return times["cut"] / times[ORIGINAL]


def main() -> int:
    parser = options.parser_for(__doc__, DEFAULT_TOOLS)
    options.add_models(parser)
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to measure each model")
    args = parser.parse_args()

    rows, results, remarks = [], [], []
    for name in (name for name in MODELS if not args.models or any(word in name for word in args.models)):
        print(f"measuring {name}", file=sys.stderr)
        case = Case.load(path := fetch(name, args.corpus))
        runners = optimized_sessions(path, args.tools)
        for seed, (workload, wanted) in enumerate(MODELS[name].feeds.items()):
            seconds, figures = race(runners, case.feed(wanted, seed), args.seconds)
            cells = [cell(tool, [figures[tool]] if tool in figures else []) for tool in args.tools]
            rows.append([f"{name}, {workload}", number(seconds * 1000), *cells])
            results.append(figures)
        if name == "distilgpt2":
            remarks.append(
                'With `outputs=["logits[:, -1:]", ...]` and every `present` output, distilgpt2\'s prefill '
                f"takes {last_token_share(path, args.seconds):.2f} of the original's time."
            )
    means = [cell(tool, [figures[tool] for figures in results if tool in figures]) for tool in args.tools]
    rows.append(["**Geometric mean**", "", *(f"**{mean}**" for mean in means)])
    figures_table = table(["Workload", "Original, ms", *args.tools], rows)
    print("# Latency at full size", figures_table, *remarks, METHOD, provenance(args.tools), sep="\n\n")
    exact = [tool for tool in args.tools if TOOLS[tool].module == "rewriter" and TOOLS[tool].is_exact]
    return any(tool not in figures for figures in results for tool in exact)


if __name__ == "__main__":
    sys.exit(main())
