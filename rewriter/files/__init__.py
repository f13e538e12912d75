"""Reading and saving models of any size."""

from .reading import read
from .writing import check_destination, write

__all__ = ["check_destination", "read", "write"]
