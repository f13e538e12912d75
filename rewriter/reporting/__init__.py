"""One self-contained page about a run."""

from .page import Section, write_page
from .recording import Recorder

__all__ = ["Recorder", "Section", "write_page"]
