"""Reads the two products of an attention block as MatMuls, also where they are written as Einsums."""

from __future__ import annotations

from typing import NamedTuple

from rewriter import Node, Value, need, op, reshape


class Product(NamedTuple):
    """`left @ right`, with its axes permuted by `order`."""

    left: Value
    right: Value
    order: list[int]


def as_matmul(node: Node, left: Value | None = None) -> Product:
    """With `left` given, that operand keeps its axes. Otherwise the result does."""
    if node.op == "MatMul":
        need(left in (None, node.inputs[0]), "the weights are the second operand")
        return Product(node.inputs[0], node.inputs[1], list(range(node.out.rank)))
    need(len(node.inputs) == 2 and node.inputs[0] is not node.inputs[1], "it is not a product of two values")
    *terms, result = _letters(node)
    summed = {letter for term in terms for letter in term}.difference(result)
    need(len(summed) == 1 and len(result) > 1, "it does not sum over one axis")
    inner = summed.pop()
    operands = list(zip(node.inputs, terms))
    if left is node.inputs[1] or (left is None and result[-1] in terms[0]):
        operands.reverse()
    (a, first), (b, second) = operands
    columns = [letter for letter in second if letter not in first]
    need(inner in first and inner in second and len(columns) == 1, "it is not a product of matrices")
    need(a.shape[first.index(inner)] == b.shape[second.index(inner)], "the summed axis may be broadcast")
    rows = first[:-1] if left else result[:-1]
    need(sorted([*rows, inner]) == sorted(first), "the keys are not on the last axis")
    need(rows[-1] not in second, "the queries are not next to the keys")
    return Product(
        _arranged(a, first, [*rows, inner]),
        _arranged(b, second, [*rows[:-1], inner, *columns]),
        [[*rows, *columns].index(letter) for letter in result],
    )


def _letters(einsum: Node) -> list[list[str]]:
    """The axes of each operand and of the result. Those of an ellipsis are numbered from its end."""
    inputs, arrow, result = einsum.attrs["equation"].replace(" ", "").partition("->")
    need(arrow, "the result is implicit")
    terms = []
    for text, value in zip([*inputs.split(","), result], [*einsum.inputs, einsum.out]):
        head, _, tail = text.partition("...")
        term = [*head, *map(str, range(value.rank - len(head + tail), 0, -1)), *tail]
        need(len(set(term)) == len(term) == value.rank, "it takes a diagonal")
        terms.append(term)
    return terms


def _arranged(x: Value, own: list[str], wanted: list[str]) -> Value:
    """`x` with its axes in the wanted order, and a unit axis for each that it lacks."""
    x = permuted(x, [own.index(letter) for letter in wanted if letter in own])
    sizes = iter(x.shape)
    return reshape(x, [next(sizes) if letter in own else 1 for letter in wanted])


def permuted(x: Value, order: list[int]) -> Value:
    return x if order == sorted(order) else op.Transpose(x, perm=order)
