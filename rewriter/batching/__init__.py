"""Frees a batch that an export fixed at 1, so that each item gets what the original gives for it alone."""

from .freeing import free_batch
from .interface import for_one_item

__all__ = ["for_one_item", "free_batch"]
