"""The `rewriter` command.

It installs as the package `rewriter_cli`, and imports `rewriter` only inside functions, so that `--help` and
usage errors do not wait for onnx.
"""

import click

from .bench import bench
from .diff import diff
from .explain import explain
from .failures import EXIT_CODES_HELP
from .optimize import optimize
from .rules import rules
from .shapes import shapes
from .targets import targets
from .verify import verify


@click.group(
    commands=[optimize, diff, shapes, verify, bench, explain, rules, targets],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=EXIT_CODES_HELP,
)
@click.version_option(package_name="rewriter", prog_name="rewriter")
def main() -> None:
    """Simplify ONNX models.

    \b
    rewriter optimize model.onnx -o small.onnx --verify
    """
