"""Reading and saving models of any size."""

from .reading import read
from .writing import write

__all__ = ["read", "write"]
