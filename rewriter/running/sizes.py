"""Sizes for the dynamic dims that agree with what is known about them."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..dims import ContradictionError, Dim, Knowledge, Size, TooComplexError, symbol

MAX_STEPS = 16  # away from the size that was wished for; each takes a proof
STRIDES = (
    24,
    32,
    48,
    56,
    64,
    100,
    128,
    160,
    256,
    320,
    512,
    1024,
)  # of which a size may have to be a multiple


def nearest_sizes(
    knowledge: Knowledge, wishes: Mapping[str, int], exact: Collection[str] = ()
) -> dict[str, int] | None:
    """For each dim, the size nearest to the wish that the knowledge allows. None if one has no such size."""
    dims = {name: symbol(name) for name in wishes}
    with knowledge.active():
        free_first = sorted(
            dims, key=lambda name: (name not in exact, knowledge.resolve(dims[name]) is not dims[name])
        )
    sizes = {}
    for name in free_first:
        if (found := _pin_near(knowledge, dims[name], wishes[name])) is None:
            return None
        knowledge, sizes[name] = found
    if any(sizes[name] != wishes[name] for name in exact):
        return None
    return {name: sizes[name] for name in wishes}


def _pin_near(knowledge: Knowledge, dim: Dim, wish: int) -> tuple[Knowledge, int] | None:
    with knowledge.active():
        low, high = knowledge.bounds(knowledge.resolve(dim))
    start = int(min(max(wish, low), high))
    rounded_up = (start + -start % stride for stride in STRIDES)
    for size in (*range(start, start + MAX_STEPS), *rounded_up, *range(start - 1, -1, -1)[:MAX_STEPS]):
        if size < low or size > high:
            continue
        if (pinned := with_equal(knowledge, dim, size)) is not None:
            return pinned, size
    return None


def size_at(knowledge: Knowledge, dim: Size, sizes: Mapping[str, int]) -> int | None:
    """The dim's value at these sizes, if they settle it."""
    for name, size in sizes.items():
        knowledge = with_equal(knowledge, symbol(name), size) or knowledge
    with knowledge.active():
        return found if isinstance(found := knowledge.resolve(dim), int) else None


def with_equal(knowledge: Knowledge, first: Size, *others: Size) -> Knowledge | None:
    """The knowledge, or a copy of it, in which these are equal. None if they cannot be."""
    with knowledge.active():
        if len({knowledge.resolve(size) for size in (first, *others)}) == 1:
            return knowledge
    trial = Knowledge(knowledge)
    with trial.active():
        try:
            for other in others:
                trial.learn_equal(first, other)
        except (ContradictionError, TooComplexError):
            return None
    return trial
