"""Einsum as MatMuls between changes of layout."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from rewriter import Size, Value, need, op, product

from . import lowering
from .reshapes import exact_reshape


class Term(NamedTuple):
    value: Value
    labels: list[str]  # one for each axis. An ellipsis has become numbers, counted from its end

    @property
    def sizes(self) -> dict[str, Size]:
        return dict(zip(self.labels, self.value.shape))


@lowering("Einsum(*operands, equation=equation)")
def lower_einsum(operands: list[Value], equation: str) -> Value:
    """Einsum multiplies its operands in pairs, and sums over each index once no later term has it."""
    terms, wanted = _parse(equation, operands)
    terms = [_diagonal(term) for term in terms]

    def needed(*others: Term) -> set[str]:
        return {*wanted, *(label for term in others for label in term.labels)}

    result = _summed(terms[0], needed(*terms[1:]))
    for index, term in enumerate(terms[1:], 2):
        result = _product(result, _summed(term, needed(result, *terms[index:])), needed(*terms[index:]))
    return _arranged(result, wanted)


def _parse(equation: str, operands: Sequence[Value]) -> tuple[list[Term], list[str]]:
    left, arrow, right = equation.replace(" ", "").partition("->")

    def labels(text: str, spare: int) -> list[str]:
        before, dots, after = text.partition("...")
        return [*before, *(str(n) for n in reversed(range(spare if dots else 0))), *after]

    spares = [x.rank - len(text.replace("...", "")) for x, text in zip(operands, left.split(","))]
    terms = [Term(x, labels(text, spare)) for x, text, spare in zip(operands, left.split(","), spares)]
    single = "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    return terms, labels(right if arrow else f"...{single}", max(spares))


def _arranged(term: Term, labels: Sequence[str]) -> Value:
    """With its axes in this order, and a unit axis for each label that it lacks."""
    order = [term.labels.index(label) for label in labels if label in term.labels]
    x = term.value if order == sorted(order) else op.Transpose(term.value, perm=order)
    missing = [axis for axis, label in enumerate(labels) if label not in term.labels]
    return op.Unsqueeze(x, missing) if missing else x


def _diagonal(term: Term) -> Term:
    """With each label once."""
    for label in term.labels:
        if len(pair := [axis for axis, other in enumerate(term.labels) if other == label][:2]) == 2:
            others = [axis for axis in range(len(term.labels)) if axis not in pair]
            x = op.Transpose(term.value, perm=[*others, *pair])
            size = x.shape[-1]
            flat = exact_reshape(x, (*x.shape[:-2], x.shape[-2] * size))
            picked = op.Gather(flat, op.Mul(op.Range(0, size, 1), size + 1), axis=len(others))
            return _diagonal(Term(picked, [*(term.labels[axis] for axis in others), label]))
    return term


def _summed(term: Term, kept: Collection[str]) -> Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    total = op.ReduceSum(term.value, axes, keepdims=0) if axes else term.value
    return Term(total, [label for label in term.labels if label in kept])


def _product(a: Term, b: Term, kept: Collection[str]) -> Term:
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = ([label for label in shared if (label in kept) == keeps] for keeps in (True, False))
    rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))
    labels = [*batch, *rows, *columns]
    if not inner:
        return Term(op.Mul(_arranged(a, labels), _arranged(b, labels)), labels)
    a, b = _stretched(a, b, inner), _stretched(b, a, inner)
    result = op.MatMul(_matrices(a, batch, rows, inner), _matrices(b, batch, inner, columns))
    sizes = (*result.shape[:-2], *map(a.sizes.__getitem__, rows), *map(b.sizes.__getitem__, columns))
    return Term(exact_reshape(result, sizes), labels)


def _stretched(term: Term, other: Term, inner: Collection[str]) -> Term:
    """An axis of 1 broadcasts against the other term's, which MatMul does only for the batch."""
    own, theirs = term.sizes, other.sizes
    may_grow = [label for label in inner if own[label] != theirs[label] and not own[label] > 1]
    sizes = [theirs[label] if label in may_grow else 1 for label in term.labels]
    return Term(op.Expand(term.value, sizes), term.labels) if may_grow else term


def _matrices(term: Term, batch: list[str], rows: list[str], columns: list[str]) -> Value:
    sizes: Mapping[str, Size] = term.sizes
    need(len(sizes) == term.value.rank, "the equation does not fit the operands")
    height, width = (product(sizes[label] for label in group) for group in (rows, columns))
    x = _arranged(term, [*batch, *rows, *columns])
    return exact_reshape(x, (*x.shape[: len(batch)], height, width))
