"""What differs between two models, found without running them."""

from .difference import Difference, difference

__all__ = ["Difference", "difference"]
