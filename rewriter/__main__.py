"""`python -m rewriter`."""

from .cli import main

main(prog_name="rewriter")
