"""Reads a pattern, which is a Python expression, into plain trees: one for each way in which it can match."""

from __future__ import annotations

import ast
import dataclasses
import functools
import itertools
from dataclasses import dataclass
from typing import Any, TypeAlias

from onnx import defs

from ..errors import suggest
from ..graph.model import default_domain
from ..operators import (
    BECAME_OPERANDS,
    BROADCASTING,
    COMMUTATIVE,
    REDUCTIONS,
    UNARY_ELEMENTWISE,
    VIEWS,
    split_key,
)

MAX_VARIANTS = 1024
ANY = "Any"
FAMILIES = {
    "View": VIEWS,
    "Reduce": REDUCTIONS,
    "Unary": UNARY_ELEMENTWISE,
    "Broadcasting": BROADCASTING,
    "Elementwise": UNARY_ELEMENTWISE | BROADCASTING,
    ANY: frozenset({ANY}),
}
_INFIX: dict[type, str] = {
    ast.Add: "Add",
    ast.Sub: "Sub",
    ast.Mult: "Mul",
    ast.Div: "Div",
    ast.MatMult: "MatMul",
}


class PatternError(Exception):
    """What is wrong with a pattern."""


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Literal:
    value: Any


@dataclass(frozen=True)
class Call:
    ops: frozenset[str]
    operands: tuple[Tree, ...]
    rest: str | None = None  # binds the remaining operands
    attributes: tuple[tuple[str, Name | Literal], ...] = ()
    all_attributes: str | None = None
    result: int | None = None  # which of several results
    name: str | None = None


Tree: TypeAlias = Name | Literal | Call


def parse(pattern: str) -> list[Call]:
    """Alternatives are spread out, and the operands of a commutative operator come in both orders."""
    try:
        variants = _trees(ast.parse(f"({pattern}\n)", mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise PatternError(f"it is not a Python expression ({getattr(error, 'msg', error)})") from None
    calls = [tree for tree in variants if isinstance(tree, Call)]
    if len(calls) < len(variants):
        raise PatternError("it must start with an operator")
    return calls


def _trees(source: ast.expr) -> list[Tree]:
    match source:
        case ast.Name(id=name):
            return [Name(name)]
        case ast.NamedExpr(target=ast.Name(id=name), value=value):
            return [dataclasses.replace(call, name=name) for call in _calls(value)]
        case ast.Subscript(value=value, slice=ast.Constant(value=int(index))):
            return [dataclasses.replace(call, result=index) for call in _calls(value)]
        case ast.BinOp(op=ast.BitOr(), left=left, right=right):
            return _trees(left) + _trees(right)
        case ast.BinOp(op=operator, left=left, right=right) if type(operator) in _INFIX:
            return _call(ast.Name(_INFIX[type(operator)]), [left, right], [])
        case ast.UnaryOp(op=ast.USub(), operand=operand) if not isinstance(operand, ast.Constant):
            return _call(ast.Name("Neg"), [operand], [])
        case ast.Call(func=function, args=args, keywords=keywords):
            return _call(function, args, keywords)
    literal = _literal(source)
    numbers = literal.value if isinstance(literal.value, tuple) else [literal.value]
    if literal.value is not None and not all(isinstance(number, int | float) for number in numbers):
        raise PatternError(f"{ast.unparse(source)} cannot be an operand")
    return [literal]


def _calls(source: ast.expr) -> list[Call]:
    trees = _trees(source)
    calls = [tree for tree in trees if isinstance(tree, Call)]
    if len(calls) < len(trees):
        raise PatternError(f"{ast.unparse(source)} is not the result of an operator")
    return calls


def _literal(source: ast.expr) -> Literal:
    try:
        value = ast.literal_eval(source)
        value = tuple(value) if isinstance(value, list) else value
        hash(value)
    except (ValueError, TypeError):
        raise PatternError(f"{ast.unparse(source)} has no meaning in a pattern") from None
    return Literal(value)


def _call(function: ast.expr, args: list[ast.expr], keywords: list[ast.keyword]) -> list[Tree]:
    ops, rest = _operators(function), None
    if args and isinstance(last := args[-1], ast.Starred):
        args, rest = args[:-1], _plain_name(last.value)
    attributes = tuple(
        (k.arg, Name(k.value.id) if isinstance(k.value, ast.Name) else _literal(k.value))
        for k in keywords
        if k.arg
    )
    if len({keyword.arg for keyword in keywords}) < len(keywords):
        raise PatternError("it names an attribute twice")
    all_attributes = next((_plain_name(k.value) for k in keywords if k.arg is None), None)
    _check_signature(ops, len(args), rest is not None, [name for name, _ in attributes])
    trees: list[Tree] = []
    for operands in itertools.product(*map(_trees, args)):
        trees.append(call := Call(ops, operands, rest, attributes, all_attributes))
        if len(operands) == 2 and rest is None and operands[0] != operands[1] and ops & COMMUTATIVE:
            trees.append(dataclasses.replace(call, ops=ops & COMMUTATIVE, operands=operands[::-1]))
        if len(trees) > MAX_VARIANTS:
            raise PatternError(
                f"it can match in more than {MAX_VARIANTS} ways; check part of it in the function"
            )
    return trees


def _plain_name(source: ast.expr) -> str:
    if not isinstance(source, ast.Name):
        raise PatternError(f"* and ** take a name, not {ast.unparse(source)}")
    return source.id


def _operators(source: ast.expr) -> frozenset[str]:
    match source:
        case ast.BinOp(op=ast.BitOr(), left=left, right=right):
            return _operators(left) | _operators(right)
        case ast.Name(id=name) if name in FAMILIES:
            return FAMILIES[name]
        case ast.Name(id=name):
            key = name
        case ast.Attribute(value=domain, attr=name):
            key = f"{_domain(domain)}::{name}".removeprefix("::")
        case _:
            raise PatternError(f"{ast.unparse(source)} is not an operator")
    if key not in _versions() and (known := _names_in(split_key(key)[0])):
        raise PatternError(f"there is no operator {name!r}. {suggest(name, known).partition(' Known:')[0]}")
    return frozenset({key})


def _domain(source: ast.expr) -> str:
    """`acme`, `com.microsoft`, or in quotes if it is no Python name."""
    match source:
        case ast.Name(id="op"):  # a habit from onnxscript, which would silently never match
            raise PatternError("operators take no `op.` in a pattern")
        case ast.Constant(value=str(name)):
            return default_domain(name)
    if not all(part.isidentifier() for part in ast.unparse(source).split(".")):
        raise PatternError(f"{ast.unparse(source)} is not a domain")
    return default_domain(ast.unparse(source))


def _names_in(domain: str) -> set[str]:
    return {name for own, name in map(split_key, _versions()) if own == domain}


def _check_signature(ops: frozenset[str], count: int, has_rest: bool, attributes: list[str]) -> None:
    """One of the operators has to fit, in some opset. Other domains' operators are taken on trust."""
    if not ops <= _versions().keys():
        return
    schemas = [schema for key in ops for schema in _versions()[key]]
    label = " | ".join(sorted(ops)[:3])
    if not any(count <= schema.max_input and (has_rest or count >= schema.min_input) for schema in schemas):
        raise PatternError(f"{label} does not take {count} operand{'s' * (count != 1)}")
    as_attributes = {name for key in ops for name in BECAME_OPERANDS.get(key, (0, ()))[1]}
    known = (
        {name for schema in schemas for name in schema.attributes} - as_attributes if attributes else set()
    )
    for name in attributes:
        if name in as_attributes:
            raise PatternError(f"{name!r} is an operand of {label} here, at every opset")
        if name not in known:
            raise PatternError(f"{label} has no attribute {name!r}. {suggest(name, known)}")


@functools.cache
def _versions() -> dict[str, list[defs.OpSchema]]:
    versions: dict[str, list[defs.OpSchema]] = {}
    for schema in defs.get_all_schemas_with_history():
        versions.setdefault(f"{schema.domain}::{schema.name}".removeprefix("::"), []).append(schema)
    return versions
