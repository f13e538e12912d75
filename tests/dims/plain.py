"""Dims as plain integers."""

import math

from rewriter.dims import Kind


class Undefined(Exception):
    """A division by zero, or a broadcast that fails."""


def broadcast_numbers(*sizes):
    others = set(sizes) - {1}
    if len(others) > 1 or min(sizes) < 0:
        raise Undefined
    return others.pop() if others else 1


def floor_div_numbers(a, b):
    if b == 0:
        raise Undefined
    return a // b


_FUNCTIONS = {Kind.FLOOR: floor_div_numbers, Kind.MIN: min, Kind.MAX: max, Kind.BROADCAST: broadcast_numbers}


def value_of(size, numbers):
    """`numbers` has each symbol's value by name. Raises KeyError if one is missing."""
    if isinstance(size, int):
        return size
    if size.kind is Kind.SYMBOL:
        return numbers[size.name]
    if size.kind is not Kind.POLYNOMIAL:
        return _FUNCTIONS[size.kind](*(value_of(arg, numbers) for arg in size.args))
    terms = (factor * math.prod(value_of(atom, numbers) for atom in atoms) for atoms, factor in size.terms)
    return size.constant + sum(terms)
