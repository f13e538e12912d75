"""Dims for the generator, which shares no algebra with the optimizer that it checks.

A graph is made for a few runs that are chosen beforehand, so a dynamic dim is just its size in each.
"""

import functools
import operator
from collections.abc import Callable

RUNS = 4  # in the first no input is empty, and every node must be valid

OPERATIONS = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: int(a / b) if b else 0,
    "Mod": lambda a, b: a % b if b else 0,
    "Min": min,
    "Max": max,
}


class Dynamic(tuple):
    formula: tuple[str, "Dim", "Dim"] | None = None

    def __add__(self, other):
        return calculate("Add", self, other)

    def __sub__(self, other):
        return calculate("Sub", self, other)

    def __rsub__(self, other):
        return calculate("Sub", other, self)

    def __mul__(self, other):
        return calculate("Mul", self, other)

    def __floordiv__(self, other):
        return calculate("Div", self, other)

    __radd__ = __add__
    __rmul__ = __mul__


Dim = int | Dynamic
Shape = tuple[Dim, ...]


def in_each_run(dim: Dim) -> tuple[int, ...]:
    return dim if isinstance(dim, Dynamic) else (dim,) * RUNS


def in_run(shape: Shape, run: int) -> tuple[int, ...]:
    return tuple([dim[run] if isinstance(dim, Dynamic) else dim for dim in shape])


def is_static(*dims: Dim) -> bool:
    return Dynamic not in map(type, dims)


def combine(function: Callable[..., int], *dims: Dim) -> Dim:
    if is_static(*dims):
        return function(*dims)
    sizes = Dynamic(map(function, *map(in_each_run, dims)))
    return sizes[0] if len(set(sizes)) == 1 else sizes


def calculate(operation: str, a: Dim, b: Dim) -> Dim:
    """The result remembers its formula, so that a graph can compute it."""
    result = combine(OPERATIONS[operation], a, b)
    if isinstance(result, Dynamic):
        result.formula = (operation, a, b)
    return result


def product(dims: Shape) -> Dim:
    return functools.reduce(operator.mul, dims) if dims else 1


def replaced(shape: Shape, axis: int, *dims: Dim) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], *dims, *shape[axis + 1 :])
