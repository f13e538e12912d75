"""All output. Text from a model is never taken for markup or for the terminal's control sequences."""

from __future__ import annotations

import contextlib
import json
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence

import click

WIDTH = 80


def printable(text: object) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def say(*lines: object, error: bool = False) -> None:
    encoding = (sys.stderr if error else sys.stdout).encoding or "utf-8"
    text = "\n".join(map(printable, lines))
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=error)


def say_wrapped(text: object, indent: str = "") -> None:
    say(
        *textwrap.wrap(
            printable(text),
            WIDTH,
            initial_indent=indent,
            subsequent_indent=indent + "  ",
            break_on_hyphens=False,
        )
    )


def say_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2, default=str))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], numbers: bool = False) -> None:
    """With `numbers`, all columns but the first are aligned to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if numbers and index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=WIDTH)
    with console.capture() as capture:
        console.print(table)
    click.echo(capture.get().encode(console.encoding, "backslashreplace").decode(console.encoding), nl=False)


@contextlib.contextmanager
def progress(describe: Callable[[], str], is_wanted: bool = True) -> Iterator[None]:
    """On a terminal, a spinner beside what `describe` says at that moment."""
    if not (is_wanted and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("line")

    def frame() -> Spinner:
        spinner.update(text=Text(printable(describe())))
        return spinner

    with Live(console=Console(stderr=True), get_renderable=frame, transient=True, redirect_stdout=False):
        yield
