"""The command, in this process."""

from click.testing import CliRunner
from rewriter_cli import main


def run(line, *more, code=0):
    result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False, color=True)
    assert result.exit_code == code, result.output
    return result.output
