"""The results of a comparison as a Markdown page."""

import statistics
from typing import NamedTuple

from .compare import ORIGINAL, Result
from .markdown import number, one_line, provenance, table

Results = dict[str, dict[str, Result]]  # by model, then by tool


class Measure(NamedTuple):
    title: str
    meaning: str
    of_the_model: bool = True  # otherwise it is the tool's own cost, which the original does not have


MEASURES = {
    "nodes": Measure("Nodes left", "Operators in all subgraphs and functions, without `Constant`."),
    "time": Measure("Optimization time", "Milliseconds of CPU time from ModelProto to ModelProto.", False),
    "memory": Measure("Peak memory", "MiB that loading and optimizing the model add to the imports.", False),
}


def relative_means(results: Results, tools: list[str], measure: str) -> dict[str, float]:
    """Each tool's geometric mean over the original's figure, or for a cost over the first tool's.

    A model counts where both got it right, so that one tool's failure does not hide it for all.
    """
    base = ORIGINAL if MEASURES[measure].of_the_model else tools[0]
    means = {}
    for tool in tools:
        pairs = [(row[tool].figures.get(measure), row[base].figures.get(measure)) for row in results.values()]
        if ratios := [figure / reference for figure, reference in pairs if figure and reference]:
            means[tool] = statistics.geometric_mean(ratios)
    return means


def summary(results: Results, tools: list[str], measures: list[str]) -> str:
    correct = [sum(row[tool].verdict == "ok" for row in results.values()) for tool in tools]
    rows = [["Correct", *(f"{count} of {len(results)}" for count in correct)]]
    for measure in measures:
        means = relative_means(results, tools, measure)
        rows.append([MEASURES[measure].title, *(f"{means[t]:.2f}" if t in means else "-" for t in tools)])
    return table(["", *tools], rows)


def cells(results: list[Result], measure: str) -> list[str]:
    best = min((result.figures[measure] for result in results if result.figures), default=None)

    def cell(result: Result) -> str:
        if not result.figures:
            return result.status
        figure = result.figures[measure]
        return f"**{number(figure)}**" if figure == best else number(figure)

    return [cell(result) for result in results]


def details(results: Results, tools: list[str], measure: str) -> str:
    title, meaning, of_the_model = MEASURES[measure]
    columns = [ORIGINAL, *tools] if of_the_model else tools
    rows = ([model, *cells([row[name] for name in columns], measure)] for model, row in results.items())
    return f"## {title}\n\n{meaning}\n\n{table(['Model', *columns], rows)}"


def failures(results: Results) -> list[str]:
    lines = [
        f"- {tool} on {model}: `{one_line(result.verdict)}`"
        for model, row in results.items()
        for tool, result in row.items()
        if result.verdict != "ok"
    ]
    return ["## Failures", "\n".join(lines)] if lines else []


def page(results: Results, tools: list[str], measures: list[str], chart: str | None) -> str:
    sections = [
        "# Nodes and optimization time",
        "Many of these models are narrow, so [Latency](latency.md) has other ones.",
        provenance(tools),
        *([f"![The table below as a chart]({chart})"] if chart else []),
        summary(results, tools, measures),
        "Lower is better. These are geometric means over the models that a tool gets right: time and "
        f"memory relative to {tools[0]}, the rest relative to the original model. A correct result passes "
        "onnx's checker, keeps its interface and its operator domains, and gives the original's outputs.",
        *(details(results, tools, measure) for measure in measures),
        *failures(results),
    ]
    return "\n\n".join(sections) + "\n"
