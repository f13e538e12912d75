"""Pairs the items of two models. From the pairs that are certain, it spreads along the edges."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from typing import TypeAlias

from .items import OUTPUT, Item

Pairs: TypeAlias = list[tuple[Item, Item]]
Key: TypeAlias = Callable[[Item], Hashable]


def match(ours: list[Item], theirs: list[Item]) -> dict[Item, Item]:
    """Each paired item's partner, in both directions. Partners have the same operator."""
    partners: dict[Item, Item] = {}

    def exact(item: Item) -> Hashable:
        return item.label

    def loose(item: Item) -> Hashable:
        return item.op, item.op == OUTPUT and item.name

    def named(key: Key) -> Key:
        return lambda item: (key(item), item.result)

    # Weights make most labels unique. Names help where one model was made from the other.
    _spread(_unique(ours, theirs, exact, partners), exact, partners)
    _spread(_unique(ours, theirs, named(exact), partners), exact, partners)
    _spread(_unique(ours, theirs, named(loose), partners), exact, partners)
    _spread([(item, partners[item]) for item in ours if item in partners], loose, partners)
    unread = [[item for item in items if not item.users] for items in (ours, theirs)]
    _spread(_in_order(unread[0], unread[1], exact, partners), exact, partners)
    return partners


def _grouped(items: Iterable[Item], key: Key, partners: dict[Item, Item]) -> dict[Hashable, list[Item]]:
    groups = defaultdict(list)
    for item in dict.fromkeys(items):
        if item not in partners:
            groups[key(item)].append(item)
    return groups


def _unique(ours: Iterable[Item], theirs: Iterable[Item], key: Key, partners: dict[Item, Item]) -> Pairs:
    a, b = _grouped(ours, key, partners), _grouped(theirs, key, partners)
    return [(own[0], b[name][0]) for name, own in a.items() if len(own) == len(b[name]) == 1]


def _in_order(ours: Iterable[Item], theirs: Iterable[Item], key: Key, partners: dict[Item, Item]) -> Pairs:
    a, b = _grouped(ours, key, partners), _grouped(theirs, key, partners)
    return [pair for name, own in a.items() for pair in zip(own, b[name])]


def _spread(seeds: Pairs, key: Key, partners: dict[Item, Item]) -> None:
    """Operands go first: which one is meant is never in doubt, as it is among users."""
    upward: deque[tuple[Item, Item]] = deque()
    downward: deque[tuple[Item, Item]] = deque()

    def add(pairs: Pairs) -> None:
        for a, b in pairs:
            if partners.get(a, b) is b and partners.get(b, a) is a:
                partners[a], partners[b] = b, a
                upward.append((a, b))
                downward.append((a, b))

    add(seeds)
    while upward or downward:
        if upward:
            a, b = upward.popleft()
            pairs = zip(a.operands, b.operands)
            add([(x, y) for x, y in pairs if x and y and x not in partners and key(x) == key(y)])
        else:
            a, b = downward.popleft()
            add(_unique((user for user, _ in a.users), (user for user, _ in b.users), key, partners))
