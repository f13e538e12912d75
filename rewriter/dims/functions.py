"""The operations on dims that are not polynomial, simplified by what is known at the current node."""

from .expression import Kind, Size
from .knowledge import known


def floor_div(a: Size, b: Size) -> Size:
    """`a // b`, rounded down as in Python. ONNX's integer Div agrees only where `a >= 0` and `b > 0`."""
    return known().floor_div(a, b)


def ceil_div(a: Size, b: Size) -> Size:
    """`a / b` rounded up, for a positive `b`."""
    return known().floor_div(a + b - 1, b)


def minimum(a: Size, b: Size) -> Size:
    """The smaller dim. Python's `min` would pick one of them without proof."""
    return known().extreme(Kind.MIN, a, b)


def maximum(a: Size, b: Size) -> Size:
    """The larger dim. Python's `max` would pick one of them without proof."""
    return known().extreme(Kind.MAX, a, b)


def broadcast(a: Size, b: Size) -> Size:
    """The dim that broadcasting gives, wherever it succeeds."""
    return known().broadcast(a, b)
