"""`rewriter targets`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from . import options
from .failures import reported
from .terminal import say_json, say_wrapped

if TYPE_CHECKING:
    from rewriter import Target


@click.command()
@click.argument("names", metavar="[TARGET]...", nargs=-1)
@options.plugins
@options.as_json
@reported()
def targets(names: tuple[str, ...], plugins: tuple[str, ...], as_json: bool) -> None:
    """List the targets, or show what some run and prefer."""
    from rewriter.plugins.selection import shipped_targets
    from rewriter.targets import TARGETS, choose_target

    shipped = shipped_targets(plugins)
    listed = names or dict.fromkeys([*TARGETS, *(target.name for target in shipped)])
    chosen = [choose_target(name, shipped=shipped) for name in listed]
    if as_json:
        say_json([_fields(target) for target in chosen])
        return
    for target in chosen:
        say_wrapped(f"{target.name}: {target.summary}" if target.summary else target.name, indent="")
        for field, content in _fields(target).items() if names else ():
            if content and field not in ("name", "summary"):
                text = content if isinstance(content, int) else ", ".join(content)
                say_wrapped(f"{field}: {text}", indent="  ")


def _fields(target: Target) -> dict[str, Any]:
    import dataclasses

    from rewriter.operators import type_name

    fields = {field.name: getattr(target, field.name) for field in dataclasses.fields(target)}
    lists = {name: sorted(fields[name]) for name in ("without", "avoids", "prefers")}
    operators = None if target.operators is None else sorted(target.operators)
    types = None if target.types is None else [type_name(dtype) for dtype in sorted(target.types)]
    return fields | lists | {"operators": operators, "types": types, "domains": dict(target.domains)}
