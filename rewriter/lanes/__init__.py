"""The axes that an operator treats index by index, such as the rows of a product or the batch of a convolution."""

from . import layers, products, tensors  # noqa: F401  (they register themselves)
from .lane import Lane, has_lanes, lanes

__all__ = ["Lane", "has_lanes", "lanes"]
