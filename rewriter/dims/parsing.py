"""Statements about dims, such as `total == past + seq`. The text is parsed, never evaluated."""

from __future__ import annotations

import ast
import functools
import operator
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from .expression import MAX_COEFFICIENT, Size
from .functions import floor_div, maximum, minimum
from .knowledge import known

MAX_LENGTH = 400  # which also limits the depth of nesting
_EXTREMES = {"min": minimum, "Min": minimum, "max": maximum, "Max": maximum}
_POLYNOMIAL: dict[type, Callable[[Size, Size], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}


class StatementError(Exception):
    """The text is not a statement about dims. The argument says why."""


def learn_statement(text: str, dim_named: Callable[[str], Size]) -> None:
    """Add the statement to the active knowledge. A name that is not an identifier stands in quotes."""
    _learn(_parse(text), dim_named)


def with_numbers(text: str, numbers: Mapping[str, int]) -> str:
    """The statement in a standard spelling, with numbers in the place of some names."""

    class Pin(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if isinstance(node, ast.Call):  # whose function's name is no dim
                node.args = [self.visit(argument) for argument in node.args]
                return node
            name = _name_in(node)
            return (
                self.generic_visit(node)
                if name is None or name not in numbers
                else ast.Constant(int(numbers[name]))
            )

    return ast.unparse(Pin().visit(_parse(text)))


def names_in(text: str) -> set[str]:
    """The dims that the statement speaks of."""
    nodes = list(ast.walk(_parse(text)))
    functions = {node.func for node in nodes if isinstance(node, ast.Call)}
    return {name for node in nodes if node not in functions and (name := _name_in(node)) is not None}


def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise StatementError(f"it is longer than {MAX_LENGTH} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise StatementError("it is not a comparison such as 'total == past + seq'") from None


def _name_in(node: ast.AST) -> str | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return node.id if isinstance(node, ast.Name) else None


def _learn(statement: ast.expr, dim_named: Callable[[str], Size]) -> None:
    match statement:
        case ast.BoolOp(ast.And(), parts):
            for part in parts:
                _learn(part, dim_named)
        case ast.Compare(left, relations, others):
            sizes = [_size(side, dim_named) for side in (left, *others)]
            for relation, a, b in zip(relations, sizes, sizes[1:]):
                _learn_relation(relation, known().resolve(a), known().resolve(b))
        case _:
            raise StatementError("it is not a comparison such as 'total == past + seq'")


def _learn_relation(relation: ast.cmpop, a: Size, b: Size) -> None:
    if isinstance(relation, ast.NotEq) and (a <= b or a >= b):
        relation = ast.Lt() if a <= b else ast.Gt()
    match relation:
        case ast.Eq():
            known().learn_equal(a, b)
        case ast.LtE() | ast.Lt():
            known().learn_at_most(a + int(isinstance(relation, ast.Lt)), b)
        case ast.GtE() | ast.Gt():
            known().learn_at_most(b + int(isinstance(relation, ast.Gt)), a)
        case _:
            raise StatementError("it has to compare with ==, <, <=, > or >=")


def _size(node: ast.expr, dim_named: Callable[[str], Size]) -> Size:
    if (name := _name_in(node)) is not None:
        return known().resolve(dim_named(name))
    match node:
        case ast.Constant(int(number)) if not isinstance(number, bool) and number < MAX_COEFFICIENT:
            return number
        case ast.UnaryOp(ast.USub(), operand):
            return -_size(operand, dim_named)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as op, right):
            return _POLYNOMIAL[type(op)](_size(left, dim_named), _size(right, dim_named))
        case ast.BinOp(left, ast.FloorDiv() | ast.Mod() as op, right):
            a, b = _size(left, dim_named), _size(right, dim_named)
            if b == 0 or not b >= 0:
                raise StatementError(f"the divisor {ast.unparse(right)!r} has to be positive")
            known().learn_at_most(1, b)
            return floor_div(a, b) if isinstance(op, ast.FloorDiv) else a - floor_div(a, b) * b
        case ast.Call(ast.Name(function), [_, _, *_] as arguments, []) if function in _EXTREMES:
            return functools.reduce(_EXTREMES[function], (_size(x, dim_named) for x in arguments))
    raise StatementError(f"{ast.unparse(node)!r} is not made of dims, whole numbers, + - * // %, min and max")
