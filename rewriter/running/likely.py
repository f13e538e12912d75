"""What the sizes of a model's inputs probably have to fulfil, although nothing proves it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..dims import Dim, Kind, Knowledge, Size, symbol
from ..graph.nodes import Graph, Node
from .sizes import with_equal

GROUP_QUERY_ATTENTION = "com.microsoft::GroupQueryAttention"
MAX_GUESSES = 128


class Cache(NamedTuple):
    """The lengths at a GroupQueryAttention. A cache of a fixed size is a buffer, and is taken to be empty."""

    past: Size
    new: Size


def is_mask(name: str) -> bool:
    return "mask" in name.lower()


def cache_at(node: Node) -> Cache | None:
    if node.op != GROUP_QUERY_ATTENTION or (new := _size(node, 0, 1)) is None:
        return None
    past = _size(node, 3, 2)
    return Cache(past if isinstance(past, Dim) else 0, new)


def with_likely_equalities(graph: Graph, shapes: Mapping[str, list[int | str]]) -> Knowledge:
    """`graph` is tracked. A mask covers past and present, and broadcast dims agree."""
    facts = (value.facts for node in graph.nodes for value in node.outputs)
    dims = dict.fromkeys(size for known in facts for size in known.shape or () if isinstance(size, Dim))
    sums = [dim for dim in dims if not dim.is_inner and not dim.constant and len(dim.terms) == 2]
    sums = [dim for dim in sums if dim == sum(dim.symbols)]
    knowledge = graph.knowledge
    with knowledge.active():
        pairs = list(_cache_equalities(graph))
        widths, others = [], set()
        for name, shape in shapes.items():
            sizes = [knowledge.resolve(symbol(dim)) for dim in shape if isinstance(dim, str)]
            if not is_mask(name):
                others.update(sizes)
            elif shape and isinstance(shape[-1], str):
                widths.append(sizes[-1])
    pairs += [(width, total) for width in widths for total in sums[:1] if width not in others]
    pairs += [pair for dim in dims if dim.kind is Kind.BROADCAST for pair in itertools.pairwise(dim.args)]
    for a, b in list(dict.fromkeys(pairs))[:MAX_GUESSES]:
        knowledge = with_equal(knowledge, a, b) or knowledge
    return knowledge


def _cache_equalities(graph: Graph) -> Iterator[Sequence[Size]]:
    for node in graph.walk():
        if (cache := cache_at(node)) is None:
            continue
        total, width = node.operand(6), _size(node, 0, 2)
        heads = node.attrs["num_heads"] + (0 if node.operand(1) else 2 * node.attrs["kv_num_heads"])
        pairs = [
            (total.facts.contents[0] if total and total.facts.contents else None, cache.past + cache.new),
            *((_size(node, place, 3), None if width is None else width // heads) for place in (3, 4)),
        ]
        yield from ((a, b) for a, b in pairs if a is not None and b is not None and a is not b)


def _size(node: Node, place: int, axis: int) -> Size | None:
    shape = operand.facts.shape if (operand := node.operand(place)) else None
    return shape[axis] if shape and axis < len(shape) else None
