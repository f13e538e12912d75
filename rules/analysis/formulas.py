"""Reads spelled-out arithmetic as formulas, whatever the order of its factors and terms."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnx import TensorProto

from rewriter import Node, Value, need, op

from .affine import is_moderate
from .cuts import reduced_axes

# The types in which runtimes have composites, and how far a few rounded constants may be off in each.
ROUNDING: dict[int, float] = {TensorProto.FLOAT: 2.0**-22, TensorProto.FLOAT16: 2.0**-9}
MAX_DEPTH = 6
MAX_DEGREE = 3


class Product(NamedTuple):
    """A number times powers of values. Equal values are not cancelled, since x / x may be NaN."""

    coefficient: float
    powers: list[tuple[Value, float]]


class Polynomial(NamedTuple):
    """In one tensor, with float coefficients that match up to rounding. Those of dims are exact integers."""

    variable: Value | None
    coefficients: dict[int, float]  # by degree


def sole_user(value: Value, *ops: str) -> Node | None:
    """The only node that reads the value, if it is one of these operators."""
    if value.is_shared or not value.uses:
        return None
    node, _ = next(iter(value.uses))
    return node if node.op in ops else None


def other_operand(node: Node, value: Value) -> Value:
    left, right = node.inputs
    return right if left is value else left


def number_in(value: Value) -> float | None:
    """The number in a constant of one element, if it is finite and not zero."""
    number = value.scalar
    return number if number and math.isfinite(number) else None


def is_close(number: float, wanted: float, dtype: int) -> bool:
    """Whether rounding to the type explains the difference. An unknown type explains none."""
    return math.isclose(number, wanted, rel_tol=ROUNDING.get(dtype, 0))


def times(x: Value, number: float) -> Value:
    return x if is_close(number, 1, x.dtype) else op.Mul(x, number)


def kept_axes(node: Node) -> list[int]:
    need(node.attrs["keepdims"], "the reduction drops its axes")
    return reduced_axes(node)


def squared_in(square: Value) -> Value:
    """The value of which this is the square."""
    need(square.op in ("Mul", "Pow"), "it is not a square")
    base, second = square.producer.inputs
    need(second is base if square.op == "Mul" else second.scalar == 2, "it is not a square")
    need(base.shape == square.shape, "the exponent adds axes")
    return base


def uncentered(y: Value, axes: list[int]) -> Value:
    """The x for which y is x less its mean along the axes, or else y."""
    if y.op != "Sub":
        return y
    x, mean = y.producer.inputs
    is_mean = mean.op == "ReduceMean" and mean.producer.inputs[0] is x and mean.producer.attrs["keepdims"]
    return x if is_mean and reduced_axes(mean.producer) == axes else y


def product_of(value: Value, kept: Value | None = None, depth: int = 0) -> Product:
    """The factors of a value. `kept` and the factors that have other users are not taken apart."""
    if (number := number_in(value)) is not None:
        return Product(number, [])
    node = value.node
    if node is None or value is kept or depth > MAX_DEPTH or (depth and value.is_shared):
        return Product(1, [(value, 1)])
    if node.op in ("Mul", "Div", "Reciprocal"):
        coefficient, powers = 1.0, []
        for operand, sign in zip(reversed(node.inputs), (1 if node.op == "Mul" else -1, 1)):
            factor = product_of(operand, kept, depth + 1)
            coefficient *= factor.coefficient**sign
            powers += [(base, exponent * sign) for base, exponent in factor.powers]
        return Product(coefficient, powers) if is_moderate(coefficient) else Product(1, [(value, 1)])
    if node.op == "Sqrt":
        return Product(1, [(node.inputs[0], 0.5)])
    if node.op == "Pow" and (exponent := number_in(node.inputs[1])) is not None:
        return Product(1, [(node.inputs[0], exponent)])
    return Product(1, [(value, 1)])


def products_around(value: Value) -> Iterator[Value]:
    """The ever larger products of which the value is a factor, and which alone need it."""
    for _ in range(MAX_DEPTH):
        if (node := sole_user(value, "Mul", "Div", "Reciprocal")) is None:
            return
        yield (value := node.out)


def polynomial_of(value: Value, depth: int = 0) -> Polynomial:
    """The value as a polynomial in one earlier value, which is at worst the value itself."""
    if (number := number_in(value)) is not None:
        return Polynomial(None, {0: number})
    itself, node = Polynomial(value, {1: 1}), value.node
    if node is None or node.op not in ("Add", "Sub", "Mul", "Div", "Pow", "Neg"):
        return itself
    if depth > MAX_DEPTH or value.is_shared:
        return itself
    if node.op == "Neg":
        x, terms = polynomial_of(node.inputs[0], depth + 1)
        return Polynomial(x, _multiply(terms, {0: -1}))
    (x, left), (y, right) = (polynomial_of(operand, depth + 1) for operand in node.inputs)
    if (x and y and x is not y) or (y and node.op in ("Div", "Pow")):
        return itself
    if node.op in ("Add", "Sub"):
        if left.keys() & right.keys():  # like terms may cancel, and take a NaN or digits with them
            return itself
        terms = left | {degree: number if node.op == "Add" else -number for degree, number in right.items()}
    elif node.op == "Pow":
        if right[0] not in (2, 3):
            return itself
        terms = _multiply(left, left if right[0] == 2 else _multiply(left, left))
    else:
        terms = _multiply(left, right if node.op == "Mul" else {0: 1 / right[0]})
    is_tame = all(is_moderate(number) if degree else number for degree, number in terms.items())
    return Polynomial(x or y, terms) if max(terms) <= MAX_DEGREE and is_tame else itself


def has_terms(polynomial: Polynomial, wanted: Mapping[int, float], dtype: int) -> bool:
    terms = polynomial.coefficients
    return terms.keys() == wanted.keys() and all(is_close(terms[d], wanted[d], dtype) for d in wanted)


def _multiply(left: Mapping[int, float], right: Mapping[int, float]) -> dict[int, float]:
    terms: dict[int, float] = {}
    for i, a in left.items():
        for j, b in right.items():
            terms[i + j] = terms.get(i + j, 0) + a * b
    return terms
