"""Fills the page's template. It escapes every value, and the page runs no script and loads nothing."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from ..engine.report import FIXED_POINT
from ..errors import SaveError
from ..files.atomic import replace_model
from ..verification.result import Verification
from .layout import BOX_HEIGHT, BOX_WIDTH, lay_out
from .recording import Recorder


class Section(NamedTuple):
    """What the page tells of one model."""

    name: str
    recorder: Recorder
    file_bytes: tuple[int, int]  # before and after
    verification: Verification | None
    warnings: Sequence[str]
    hints: Sequence[str]


def write_page(sections: Sequence[Section], path: Path) -> None:
    """Raises SaveError."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"lay_out": lay_out, "merged": operator.or_, "number": "{:,}".format}
    page = environment.get_template("page.html").render(
        sections=sections, box_width=BOX_WIDTH, box_height=BOX_HEIGHT, fixed_point=FIXED_POINT
    )
    try:
        # Whole or not at all, like a model.
        replace_model(path, [page.encode(errors="backslashreplace")])
    except OSError as error:
        raise SaveError(f"{path} could not be written ({error.strerror}).") from error
