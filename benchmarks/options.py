"""Command line options that the benchmark scripts share."""

import argparse
from collections.abc import Collection
from pathlib import Path

from .suites import CACHE
from .tools import TOOLS

PORTABLE_TOOLS = "rewriter,rewriter@23,onnxscript,onnxslim,onnxsim,onnxoptimizer"


def add_list(parser: argparse.ArgumentParser, flag: str, known: Collection[str], default: str = "") -> None:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"unknown: {', '.join(sorted(unknown))}")
        return text.split(",")

    parser.add_argument(flag, type=parse, default=default or ",".join(known), help=f"of: {', '.join(known)}")


def parser_for(description: str, tools: str = PORTABLE_TOOLS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add_list(parser, "--tools", TOOLS, tools)
    return parser


def add_models(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", type=lambda text: text.split(","), help="parts of names, with commas")
    parser.add_argument("--corpus", type=Path, help=f"the models' folder; by default one under {CACHE}")
