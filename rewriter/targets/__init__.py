"""`Target`, and one short module of facts for each runtime."""

from .choice import TARGETS, choose_target
from .portable import PORTABLE
from .target import Target

__all__ = ["PORTABLE", "TARGETS", "Target", "choose_target"]
