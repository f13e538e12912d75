"""The lanes of matrix products and attention."""

from __future__ import annotations

from collections.abc import Iterator

from ..graph.nodes import Node, Value
from .lane import Lane, aligned, finds, lane_of, other_axes


@finds("MatMul MatMulInteger QLinearMatMul")
def _matmul(node: Node) -> Iterator[Lane]:
    left, right = (0, 3) if node.op == "QLinearMatMul" else (0, 1)
    parameters = {i: x for i, x in enumerate(node.inputs) if x and i not in (left, right)}
    whole = {i for i, x in parameters.items() if x.facts.size != 1}  # one for each row or column
    of_columns = {4, 5} if node.op == "QLinearMatMul" else {3}
    if not whole <= of_columns or any(parameters[i].rank > 1 for i in whole):
        return
    a, b = node.inputs[left].rank, node.inputs[right].rank
    stacks = max(a, b, 2) - 2
    for axis in range(stacks):
        yield lane_of(node, aligned(node, (left, right), axis, stacks + 2), axis, broadcast=(left, right))
    if a > 1:
        yield lane_of(node, {left: a - 2}, stacks)
    if b > 1 and not whole:
        yield lane_of(node, {right: b - 1}, stacks + (a > 1))


@finds("Gemm")
def _gemm(node: Node) -> Iterator[Lane]:
    for axis, own in enumerate([int(bool(node.attrs["transA"])), int(not node.attrs["transB"])]):
        yield lane_of(node, {axis: own, **aligned(node, [2], axis, 2)}, axis, broadcast=[2])


@finds("Einsum")
def _einsum(node: Node) -> Iterator[Lane]:
    sources, arrow, target = node.attrs["equation"].replace(" ", "").partition("->")
    if not arrow:
        once = sorted(letter for letter in sources if letter.isalpha() and sources.count(letter) == 1)
        target = "..." * ("..." in sources) + "".join(once)

    def labels(term: str, value: Value) -> list[str | int]:
        """The axes of an ellipsis are numbered from its end."""
        head, _, tail = term.partition("...")
        return [*head, *range(len(head) + len(tail) - value.rank, 0), *tail]

    terms = [labels(term, value) for term, value in zip(sources.split(","), node.inputs)]
    for axis, label in enumerate(labels(target, node.out)):
        if all(term.count(label) <= 1 for term in terms):
            yield lane_of(node, {i: term.index(label) for i, term in enumerate(terms) if label in term}, axis)


@finds("Attention")
def _attention(node: Node) -> Iterator[Lane]:
    yield lane_of(
        node, {**dict.fromkeys([0, 1, 2, 4, 5, 6], 0), **aligned(node, [3], 0, 4)}, 0, broadcast=[3]
    )
    is_windowed = any("window" in name for name in node.operator.given)
    # Otherwise a query's place matters.
    if len(node.outputs) == 1 and not node.attrs["is_causal"] and not is_windowed:
        queries = node.out.rank - 2
        yield lane_of(node, {0: queries, **aligned(node, [3], 2, 4)}, queries, broadcast=[3])


@finds("com.microsoft::MultiHeadAttention")
def _multi_head_attention(node: Node) -> Iterator[Lane]:
    padding = node.operand(4)
    is_plain = node.operand(1) and node.inputs[0].rank == 3 and (padding is None or padding.rank == 2)
    if is_plain and len(node.outputs) == 1 and not node.attrs.get("unidirectional"):
        yield lane_of(node, {0: 1, 5: 2}, 1)


@finds("com.microsoft::MatMulNBits com.microsoft::FastGelu com.microsoft::BiasGelu")
def _by_row(node: Node) -> Iterator[Lane]:
    return other_axes(node, [-1])


@finds("RotaryEmbedding")
def _rotary(node: Node) -> Iterator[Lane]:
    yield lane_of(node, dict.fromkeys([0, 3] if node.operand(3) else [0, 1, 2], 0), 0)
    tokens = node.out.rank - 2
    yield lane_of(node, {0: tokens, **dict.fromkeys([3] if node.operand(3) else [1, 2], 1)}, tokens)
