"""`python -m rewriter`."""

from rewriter_cli import main

main(prog_name="rewriter")
