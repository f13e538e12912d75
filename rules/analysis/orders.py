"""Orders of axes. An order is a Transpose's `perm`: it names the old axis that each new one is."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

from rewriter import Node, Size, Value, op, reshape

from .cuts import order_of

Order: TypeAlias = tuple[int, ...]


def inverse(order: Order) -> Order:
    """Also where each old axis has gone."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def reordered(items: Sequence[Any], order: Order) -> tuple[Any, ...]:
    return tuple(items[axis] for axis in order)


def is_identity(order: Order) -> bool:
    return list(order) == sorted(order)


def _padded(shape: tuple[Size, ...], order: Order) -> tuple[Size, ...]:
    return (1,) * (len(order) - len(shape)) + shape


@functools.lru_cache(maxsize=1024)
def keeps_order(shape: tuple[Size, ...], order: Order) -> bool:
    """Whether only unit axes move."""
    padded = _padded(shape, order)
    return is_identity(tuple(axis for axis in order if padded[axis] != 1))


def is_idle(shape: tuple[Size, ...], order: Order) -> bool:
    return keeps_order(shape, order) and reordered(_padded(shape, order), order) == _padded(shape, order)


def origin(value: Value, order: Order) -> tuple[Value, Order]:
    """What to transpose, and how, to have the value in this order."""
    if value.op == "Transpose" and value.rank == len(order):
        return value.producer.inputs[0], reordered(order_of(value.producer), order)
    return value, order


def left_to_do(order: Order, transpose: Node) -> Order:
    """What is left for a Transpose to do once its operand is in this order."""
    return reordered(inverse(order), tuple(order_of(transpose)))


def transposed(x: Value, order: Order) -> Value:
    """`x` in this order, by a view where that does. It may have fewer axes, as broadcasting allows."""
    if is_idle(x.shape, order):
        return x
    padded = _padded(x.shape, order)
    if keeps_order(x.shape, order):
        return reshape(x, reordered(padded, order))
    return op.Transpose(reshape(x, padded), perm=order)
