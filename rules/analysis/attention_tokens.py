"""Whether a NaN that reaches the weights of an attention block also reaches all of the values that they weigh."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rewriter import VIEWS, Declined, Node, Size, Value, divide_exactly, need, product

from .cuts import order_of

MAX_VALUES = 96
MAX_TABLE_VALUES = 48
# These keep a NaN, and keep it with its token as long as the axis of the tokens stays as it is.
_TOKENWISE = frozenset(
    """Add Sub Mul Div Neg Pow Sqrt Reciprocal Cast Slice Split Concat Expand Tile ReduceMean
    LayerNormalization RMSNormalization RotaryEmbedding""".split()
)


class Tokens(NamedTuple):
    """Where the tokens lie among a value's elements. A view does not change that."""

    value: Value
    outer: Size  # the product of the axes ahead of theirs
    length: Size

    @staticmethod
    def along(value: Value, axis: int) -> Tokens:
        length = value.shape[axis]
        return Tokens(value, 1 if length == 1 else product(value.shape[:axis]), length)

    def axis(self) -> int:
        """Counted from the end."""
        for axis in range(-1, -1 - self.value.rank, -1):
            if self == Tokens.along(self.value, axis):
                return axis
        raise Declined("the tokens have no axis of their own")


def are_of_the_same_tokens(q: Value, transposed_k: Value, v: Value) -> bool:
    """Whether all three are products of one value's rows with constants, apart from a cache."""
    pending = [Tokens.along(q, -2), Tokens.along(transposed_k, -1), Tokens.along(v, -2)]
    sources = set()
    try:
        for tokens in pending:
            node = tokens.value.producer
            if _is_projection(node):
                rows = product(tokens.value.shape[:-1])
                need(divide_exactly(rows, tokens.outer * tokens.length) not in (None, 0))
                need(not node.attrs.get("transA"))
                sources.add(tokens._replace(value=node.inputs[0]))
            else:
                pending += [earlier for earlier in _operands(tokens) if earlier not in pending]
                need(len(pending) <= MAX_VALUES)
    except Declined:
        return False
    return len(sources) == 1


def _operands(tokens: Tokens) -> Iterator[Tokens]:
    """The tokens of those operands that may hold a NaN."""
    value, node = tokens.value, tokens.value.producer
    need(node.op in _TOKENWISE or node.op in VIEWS or node.op == "Transpose")
    is_cached = (
        node.op == "Concat" and _is_cache(node.inputs[0]) and node.attrs["axis"] in (-2, value.rank - 2)
    )
    for x in node.inputs[is_cached:]:
        if x is None or _is_table(x):
            continue
        if node.op in VIEWS or tokens.length == 1 or (x.shape == value.shape and node.op != "Transpose"):
            yield tokens._replace(value=x)
        elif node.op == "Transpose":
            order = order_of(node)
            axis = order.pop(tokens.axis())
            need(order[:1] == sorted(order)[:1], "the batch is mixed with the heads")
            yield Tokens.along(x, axis)
        else:
            need(x.rank == value.rank)
            yield (earlier := Tokens.along(x, tokens.axis()))
            need(earlier.length == tokens.length or is_cached)


def _is_projection(node: Node) -> bool:
    return node.op in ("MatMul", "Gemm") and all(x is None or x.is_constant for x in node.inputs[1:])


def _is_table(value: Value) -> bool:
    """Whether the value is made of constants and integers alone, as the cosines of positions are."""
    values = [value]
    for each in values:
        if each.is_float and not each.is_constant and not each.bounds.is_finite:
            node = each.node
            if (
                node is None
                or not node.operator.is_pure
                or _is_projection(node)
                or len(values) > MAX_TABLE_VALUES
            ):
                return False
            values += [x for x in node.inputs if x is not None and x not in values]
    return True


def _is_cache(value: Value) -> bool:
    return value.node is None or (value.op == "Cast" and value.producer.inputs[0].node is None)
