"""The axes that an operator treats index by index, such as the rows of a product or the batch of a convolution."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, TypeAlias, TypeVar

from .graph.nodes import Declined, Node, Value
from .operators import ELEMENTWISE, REDUCTIONS


class Lane(NamedTuple):
    """Index i on the results' axes depends only on index i on the operands' axes, and in the same way for each i.

    So the node, as it is, takes any length there.
    """

    operands: tuple[int | None, ...]  # None for an operand that is read whole, or omitted
    results: tuple[int, ...]
    broadcast: frozenset[int] = frozenset()  # the operands that may have the size 1 instead


Finder: TypeAlias = Callable[[Node], Iterable[Lane]]
F = TypeVar("F", bound=Finder)
_FINDERS: dict[str, Finder] = {}


def lanes(node: Node) -> list[Lane]:
    """The node's lanes. There are none for an unknown operator, or where a rank or a list of axes is unknown."""
    try:
        return list(_FINDERS[node.op](node)) if node.op in _FINDERS else []
    except Declined:
        return []


def has_lanes(op: str) -> bool:
    """Whether `lanes` knows the operator."""
    return op in _FINDERS


def _finds(names: str, *more: str) -> Callable[[F], F]:
    def register(finder: F) -> F:
        _FINDERS.update(dict.fromkeys([*names.split(), *more], finder))
        return finder

    return register


def _lane(node: Node, operands: dict[int, int], *results: int, broadcast: Iterable[int] = ()) -> Lane:
    """A negative axis is one that the operand lacks. The last result's axis stands for all further ones."""
    axes = (operands.get(index, -1) if value else -1 for index, value in enumerate(node.inputs))
    padded = (*results, *[results[-1]] * len(node.outputs))[: len(node.outputs)]
    return Lane(tuple(axis if axis >= 0 else None for axis in axes), padded, frozenset(broadcast))


def _aligned(node: Node, indices: Iterable[int], axis: int, rank: int) -> dict[int, int]:
    """The operands' axes that broadcasting puts on this axis of a result of this rank."""
    return {i: axis - rank + value.rank for i in indices if (value := node.operand(i)) is not None}


def _others(node: Node, used: Iterable[int], operands: Collection[int] = (0,)) -> Iterator[Lane]:
    """For a node that works along some axes and keeps the rank."""
    rank = node.inputs[0].rank
    taken = {axis % max(rank, 1) for axis in used}
    return (_lane(node, dict.fromkeys(operands, axis), axis) for axis in range(rank) if axis not in taken)


def _ints(value: Value) -> tuple[int, ...]:
    if value.facts.ints is None:
        raise Declined("the axes are unknown")
    return value.facts.ints


def _listed_axes(node: Node, index: int, count: int) -> list[int]:
    """The axes in an optional operand, or else the first so many."""
    axes = node.operand(index)
    return list(range(count)) if axes is None else [axis % node.inputs[0].rank for axis in _ints(axes)]


@_finds("Identity PRelu", *ELEMENTWISE)
def _elementwise(node: Node, count: int | None = None, below: int | None = None) -> Iterator[Lane]:
    """Of the first `count` operands, on the axes ahead of `below`."""
    rank, indices = node.out.rank, range(len(node.inputs))[:count]
    broadcast = indices if node.op in ELEMENTWISE else indices[1:]
    for axis in range(rank)[:below]:
        yield _lane(node, _aligned(node, indices, axis, rank), axis, broadcast=broadcast)


@_finds("CastLike Clip")
def _elementwise_in_first(node: Node) -> Iterator[Lane]:
    return _elementwise(node, count=1)


@_finds("Dropout")
def _dropout(node: Node) -> Iterable[Lane]:
    training = node.operand(2)
    return _elementwise(node, count=1) if training is None or training.scalar == 0 else ()


@_finds("QuantizeLinear DequantizeLinear")
def _quantization(node: Node) -> Iterable[Lane]:
    if node.attrs.get("block_size"):
        return _others(node, [node.attrs["axis"]], range(3))
    return _others(node, [] if node.inputs[1].facts.size == 1 else [node.attrs.get("axis", 1)])


@_finds("Transpose")
def _transpose(node: Node) -> Iterator[Lane]:
    order = node.attrs.get("perm") or range(node.out.rank)[::-1]
    return (_lane(node, {0: source}, axis) for axis, source in enumerate(order))


@_finds("Unsqueeze")
def _unsqueeze(node: Node) -> Iterator[Lane]:
    added = {axis % node.out.rank for axis in _ints(node.inputs[1])}
    kept = (axis for axis in range(node.out.rank) if axis not in added)
    return (_lane(node, {0: source}, axis) for source, axis in enumerate(kept))


def _dropping(node: Node, used: Iterable[int], keeps_dims: bool) -> Iterator[Lane]:
    kept = list(_others(node, used))
    return (lane if keeps_dims else _lane(node, {0: lane.results[0]}, i) for i, lane in enumerate(kept))


@_finds("Squeeze", *REDUCTIONS)
def _reduction(node: Node) -> Iterable[Lane]:
    axes = _listed_axes(node, 1, 0)
    if not axes and not node.attrs.get("noop_with_empty_axes"):
        return ()
    return _dropping(node, axes, node.attrs.get("keepdims", False))


@_finds("ArgMax ArgMin")
def _arg_reduction(node: Node) -> Iterator[Lane]:
    return _dropping(node, [node.attrs["axis"]], node.attrs["keepdims"])


@_finds("Softmax LogSoftmax Hardmax")
def _softmax(node: Node) -> Iterator[Lane]:
    rank, axis = node.inputs[0].rank, node.attrs["axis"]
    return _others(node, [axis] if node.operator.opset >= 13 else range(rank)[axis:])


@_finds("LpNormalization Split TopK")
def _along_axis(node: Node) -> Iterator[Lane]:
    return _others(node, [node.attrs["axis"]])


@_finds("Concat")
def _concat(node: Node) -> Iterator[Lane]:
    return _others(node, [node.attrs["axis"]], range(len(node.inputs)))


@_finds("GatherElements ScatterElements Scatter")
def _by_element(node: Node) -> Iterator[Lane]:
    data, indices = node.inputs[:2]
    for lane in _others(node, [node.attrs["axis"]], range(3)):
        if data.shape[lane.results[0]] == indices.shape[lane.results[0]]:  # the indices may cover only a part
            yield lane


@_finds("CumSum")
def _running_sum(node: Node) -> Iterator[Lane]:
    return _others(node, _ints(node.inputs[1]))


@_finds("Trilu")
def _triangle(node: Node) -> Iterator[Lane]:
    return _others(node, [-2, -1])


@_finds("MeanVarianceNormalization")
def _standardization(node: Node) -> Iterable[Lane]:
    return _others(node, node.attrs["axes"]) if node.attrs["axes"] else ()


@_finds("Slice")
def _slice(node: Node) -> Iterator[Lane]:
    if not isinstance(count := node.inputs[1].facts.size, int):
        raise Declined("the axes are unknown")
    return _others(node, _listed_axes(node, 3, count))


@_finds("Pad")
def _pad(node: Node) -> Iterator[Lane]:
    axes = _listed_axes(node, 3, node.inputs[0].rank)
    pads = node.inputs[1].facts.contents or [None] * 2 * len(axes)
    return _others(node, [axis for axis, pad in zip(axes * 2, pads) if pad != 0])


@_finds("Tile")
def _tile(node: Node) -> Iterator[Lane]:
    repeats = node.inputs[1].facts.contents or [None] * node.inputs[0].rank
    return _others(node, [axis for axis, count in enumerate(repeats) if count != 1])


@_finds("LayerNormalization RMSNormalization")
def _layer_norm(node: Node) -> Iterator[Lane]:
    return _elementwise(node, below=node.attrs["axis"])


@_finds(
    """AveragePool Conv ConvInteger ConvTranspose DepthToSpace GlobalAveragePool GlobalLpPool GlobalMaxPool
    GroupNormalization InstanceNormalization LpPool LRN QLinearConv SpaceToDepth"""
)
def _images(node: Node) -> list[Lane]:
    return [_lane(node, {0: 0}, 0)]


@_finds("MaxPool")
def _max_pool(node: Node) -> list[Lane]:
    return [] if any(value.uses for value in node.outputs[1:]) else _images(node)  # indices count all images


@_finds("BatchNormalization")
def _batch_norm(node: Node) -> Iterable[Lane]:
    if len(node.outputs) > 1 or node.attrs.get("training_mode"):
        return ()
    return _others(node, [1]) if node.attrs.get("spatial", 1) and node.out.rank > 1 else _images(node)


@_finds("GridSample")
def _grid_sample(node: Node) -> list[Lane]:
    return [_lane(node, {0: 0, 1: 0}, 0), _lane(node, {0: 1}, 1)]


@_finds("MatMul MatMulInteger QLinearMatMul")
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
        yield _lane(node, _aligned(node, (left, right), axis, stacks + 2), axis, broadcast=(left, right))
    if a > 1:
        yield _lane(node, {left: a - 2}, stacks)
    if b > 1 and not whole:
        yield _lane(node, {right: b - 1}, stacks + (a > 1))


@_finds("Gemm")
def _gemm(node: Node) -> Iterator[Lane]:
    for axis, own in enumerate([int(bool(node.attrs["transA"])), int(not node.attrs["transB"])]):
        yield _lane(node, {axis: own, **_aligned(node, [2], axis, 2)}, axis, broadcast=[2])


@_finds("Einsum")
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
            yield _lane(node, {i: term.index(label) for i, term in enumerate(terms) if label in term}, axis)


@_finds("Gather")
def _gather(node: Node) -> Iterator[Lane]:
    rank, added = node.inputs[0].rank, node.inputs[1].rank
    axis = node.attrs["axis"] % rank
    yield from (_lane(node, {0: own}, own) for own in range(axis))
    yield from (_lane(node, {1: own}, axis + own) for own in range(added))
    yield from (_lane(node, {0: own}, own + added - 1) for own in range(axis + 1, rank))


@_finds("GatherND")
def _gather_nd(node: Node) -> Iterator[Lane]:
    shared = node.attrs.get("batch_dims", 0)
    for axis in range(node.inputs[1].rank - 1):
        yield _lane(node, {0: axis, 1: axis} if axis < shared else {1: axis}, axis)


@_finds("OneHot")
def _one_hot(node: Node) -> Iterator[Lane]:
    added = node.attrs["axis"] % node.out.rank
    return (_lane(node, {0: own}, own + (own >= added)) for own in range(node.inputs[0].rank))


@_finds("ReverseSequence")
def _reverse_sequence(node: Node) -> list[Lane]:
    axis = node.attrs["batch_axis"]
    return [_lane(node, {0: axis, 1: 0}, axis)]


@_finds("GRU LSTM RNN")
def _recurrent(node: Node) -> list[Lane]:
    axis = 0 if node.attrs.get("layout") else 1
    return [_lane(node, {0: axis, 4: 0, 5: axis, 6: axis}, 2 * axis, axis)]


@_finds("STFT")
def _spectrum(node: Node) -> list[Lane]:
    return [_lane(node, {0: 0}, 0)]


@_finds("Attention")
def _attention(node: Node) -> Iterator[Lane]:
    yield _lane(node, {**dict.fromkeys([0, 1, 2, 4, 5, 6], 0), **_aligned(node, [3], 0, 4)}, 0, broadcast=[3])
    is_windowed = any("window" in name for name in node.operator.given)
    # Otherwise a query's place matters.
    if len(node.outputs) == 1 and not node.attrs["is_causal"] and not is_windowed:
        queries = node.out.rank - 2
        yield _lane(node, {0: queries, **_aligned(node, [3], 2, 4)}, queries, broadcast=[3])


@_finds("com.microsoft::MultiHeadAttention")
def _multi_head_attention(node: Node) -> Iterator[Lane]:
    padding = node.operand(4)
    is_plain = node.operand(1) and node.inputs[0].rank == 3 and (padding is None or padding.rank == 2)
    if is_plain and len(node.outputs) == 1 and not node.attrs.get("unidirectional"):
        yield _lane(node, {0: 1, 5: 2}, 1)


@_finds("com.microsoft::MatMulNBits com.microsoft::FastGelu com.microsoft::BiasGelu")
def _by_row(node: Node) -> Iterator[Lane]:
    return _others(node, [-1])


@_finds("RotaryEmbedding")
def _rotary(node: Node) -> Iterator[Lane]:
    yield _lane(node, dict.fromkeys([0, 3] if node.operand(3) else [0, 1, 2], 0), 0)
    tokens = node.out.rank - 2
    yield _lane(node, {0: tokens, **dict.fromkeys([3] if node.operand(3) else [1, 2], 1)}, tokens)
