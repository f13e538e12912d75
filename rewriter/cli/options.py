"""The flags that several commands share. Each arrives under the name that the API gives it."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]
FILE = click.Path(path_type=Path, readable=False)  # reading it gives the better message


def _assignments(example: str, parse: Callable[[str], object]) -> Callable[..., dict[str, object]]:
    def callback(
        context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
    ) -> dict[str, object]:
        values: dict[str, object] = {}
        for text in texts:
            try:
                name, right = text.rsplit("=", 1)
                value = parse(right)
            except ValueError:
                raise click.BadParameter(f"{text!r} is not written like {example}.") from None
            if values.setdefault(name, value) != value:
                raise click.BadParameter(f"{name!r} is given both as {values[name]} and as {value}.")
        return values

    return callback


def _shape(text: str) -> list[int | str]:
    sizes = [size.strip() for size in text.strip().strip("[]").split(",") if text.strip("[] ")]
    return [size if size == "?" or size.isidentifier() else int(size) for size in sizes]


BRACKETS = re.compile(r"\[[^][]*\]")
HELD = "\x1f"  # stands in for a comma that separates no names


def _names(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    """Each use of the flag gives one name, or several with commas between them. Brackets keep their commas."""
    rows = csv.reader(
        (BRACKETS.sub(lambda found: found[0].replace(",", HELD), text) for text in texts),
        skipinitialspace=True,
    )
    return [name.replace(HELD, ",") for row in rows for name in row]


def _together(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _name_list(flag: str, help: str) -> Decorator:
    return click.option(flag, multiple=True, metavar="NAME,...", callback=_names, help=help)


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Print only errors and warnings.")
plugins = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="NAME",
    help="Add the rules of an entry point, module or file.",
)
sizes = _together(
    click.option(
        "--dim",
        "dims",
        multiple=True,
        metavar="NAME=SIZE",
        callback=_assignments("batch=1", int),
        help="Fix a dynamic dim.",
    ),
    click.option(
        "--input-shape",
        "input_shapes",
        multiple=True,
        metavar="NAME=1,3,-1,-1",
        callback=_assignments("x=1,3,224,224", _shape),
        help="Fix an input's shape. -1 leaves an axis as it is.",
    ),
    click.option("--assume", multiple=True, metavar="FACT", help="A fact about dims: 'total == past + seq'."),
)
optimization = _together(
    click.option("--target", metavar="NAME", help="Where the model is going. `rewriter targets` lists them."),
    _name_list("--without", "Spell these operators in another way."),
    click.option("--opset", type=int, metavar="N", help="Convert to this opset, up or down."),
    click.option(
        "--precision",
        type=click.Choice(["float16", "int8", "int4"]),
        help="Narrow the types, at some loss of accuracy.",
    ),
    click.option(
        "--max-error",
        type=click.FloatRange(0),
        metavar="SHARE",
        help="With --feed: keep layers wider until each output is within this error.",
    ),
    _name_list("--keep", "Leave these nodes or operators wide."),
    click.option("--narrow-io", is_flag=True, help="With float16: narrow inputs and outputs too."),
    sizes,
    _name_list("--inputs", "Cut the model: these values become inputs."),
    _name_list("--outputs", "Cut the model: these values become the outputs."),
    click.option("--dynamic-batch", is_flag=True, help="Free a batch that the export fixed at 1."),
    click.option(
        "--batch-axis",
        "batch_axes",
        multiple=True,
        metavar="INPUT=AXIS",
        callback=_assignments("state=1 or scale=none", lambda text: None if text == "none" else int(text)),
        help="The batch's axis, if not the first. `none`: all items share the input.",
    ),
    plugins,
    _name_list("--skip", "Leave out these rules or groups."),
    click.option(
        "--only",
        multiple=True,
        metavar="NAME,...",
        callback=lambda *arguments: _names(*arguments) or None,
        help="Use only these rules or groups.",
    ),
    click.option("--freeze-defaults", is_flag=True, help="Make constants of inputs that have a default."),
    click.option("--strip-metadata", is_flag=True, help="Remove stack traces and other notes on nodes."),
    click.option(
        "--fold-limit",
        type=click.IntRange(0),
        metavar="BYTES",
        help="The largest constant to compute from smaller ones (1 MiB).",
    ),
    click.option("--max-rewrites", type=click.IntRange(0), metavar="N", help="Stop after N rewrites."),
)
verification = _together(
    click.option(
        "--feed", "feeds", multiple=True, type=FILE, metavar="FILE.npz", help="Verify on these inputs."
    ),
    click.option(
        "--tolerance",
        type=click.FloatRange(0),
        metavar="SHARE",
        help="The error allowed, relative to an output's largest magnitude.",
    ),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without the flags that were left out, so that the API's defaults apply."""
    return {name: value for name, value in options.items() if value is not None}
