"""Tables, and the note that says where their figures come from."""

import importlib.metadata
import os
import platform
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from .tools import TOOLS


def table(header: list[str], rows: Iterable[list]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:#.3g}".rstrip(".")


def one_line(text: str) -> str:
    return " ".join(text.split())[:160]


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def provenance(tools: Iterable[str]) -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    packages = dict.fromkeys([*(TOOLS[tool].module.partition(".")[0] for tool in tools), "onnxruntime"])
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    return (
        f"Measured by `{shlex.join(['python', *sys.orig_argv[1:]])}` on {processor()} "
        f"({os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}), "
        f"with Python {platform.python_version()}, {versions}."
    )
