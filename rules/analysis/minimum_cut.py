"""Choosing which of some things to change, where it costs to part the changed from the unchanged."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

CHANGED, KEPT = "changed", "kept"  # stand for things whose side is settled
Network = dict[Hashable, dict[Hashable, float]]  # the room that is left on each edge


class Toll(NamedTuple):
    """A price that is due if any of `changed` is changed while any of `kept` is kept."""

    price: float
    changed: Collection[Hashable]
    kept: Collection[Hashable]

    def is_due(self, chosen: Collection[Hashable]) -> bool:
        """With these things changed. `chosen` includes CHANGED."""
        return any(x in chosen for x in self.changed) and any(x not in chosen for x in self.kept)


def cheapest_change(tolls: Iterable[Toll]) -> set[Hashable]:
    """The fewest things to change for the least sum of tolls, and CHANGED. Prices are whole, or infinite."""
    network: Network = defaultdict(lambda: defaultdict(int))
    for index, (price, changed, kept) in enumerate(tolls):
        entry, exit = (index, "entry"), (index, "exit")
        network[entry][exit] = price
        for thing in changed:
            network[thing][entry] = math.inf
        for thing in kept:
            network[exit][thing] = math.inf
    while KEPT in (parents := _reached(network)):
        path, end = [], KEPT
        while end != CHANGED:
            path.append((parents[end], end))
            end = parents[end]  # type: ignore[assignment]
        flow = min(network[a][b] for a, b in path)
        for a, b in path:
            network[a][b] -= flow
            network[b][a] += flow
    return set(parents)


def _reached(network: Network) -> dict[Hashable, Hashable]:
    """What edges with room lead to from CHANGED, each with the step before it on a shortest way."""
    parents: dict[Hashable, Hashable] = {CHANGED: CHANGED}
    queue: list[Hashable] = [CHANGED]
    for thing in queue:
        for neighbour, room in network[thing].items():
            if room and neighbour not in parents:
                parents[neighbour] = thing
                queue.append(neighbour)
        if KEPT in parents:
            break
    return parents
