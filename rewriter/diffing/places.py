"""Gathers the items that differ into places, and counts the places that are alike."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import networkx as nx

from .items import OUTPUT, Item


@dataclass
class Change:
    """What differs at a place, and all the places where just that does."""

    removed: dict[str, int]  # by operator
    added: dict[str, int]
    altered: str  # for a node that both models have
    places: list[str] = field(default_factory=list)  # a node of each


def changes(ours: list[Item], theirs: list[Item], partners: dict[Item, Item]) -> list[Change]:
    """Those that concern the most nodes first."""
    found: dict[Hashable, Change] = {}

    def note(place: str, removed: list[Item], added: list[Item], altered: str = "") -> None:
        counts = [
            dict(Counter(sorted(item.op for item in items)).most_common()) for items in (removed, added)
        ]
        key = (*(tuple(each.items()) for each in counts), altered)
        found.setdefault(key, Change(counts[0], counts[1], altered)).places.append(place)

    own, regions = set(ours), defaultdict(list)
    region_of = _regions([*ours, *theirs], partners)
    for item in (*ours, *theirs):
        if item not in partners:
            regions[region_of[item]].append(item)
        elif item in own and (altered := _alteration(item, partners)):
            note(item.name, [], [], altered)
    for items in regions.values():
        nodes = [item for item in items if item.op != OUTPUT]  # outputs are told with the interface
        removed, added = [item for item in nodes if item in own], [item for item in nodes if item not in own]
        if nodes:
            note((removed or added)[-1].name, removed, added)
    return sorted(
        found.values(), key=lambda c: -len(c.places) * max(sum([*c.removed.values(), *c.added.values()]), 1)
    )


def _regions(items: list[Item], partners: dict[Item, Item]) -> dict[Item, Hashable]:
    """An unpaired item belongs with those that alone read it, so that what all layers share joins none of them.

    The two models' regions are one if they feed the same operand of a pair, or give a value of the same name.
    """
    joined = nx.utils.UnionFind()
    region_of: dict[Item, Any] = {}
    for item in reversed(items):
        if item in partners:
            continue
        readers = {region_of.get(user) for user, _ in item.users}
        if len(readers) == 1 and None not in readers:
            region_of[item] = readers.pop()
            continue
        region_of[item] = item
        fed = [(frozenset((user, partners[user])), index) for user, index in item.users if user in partners]
        joined.union(item, *fed, *filter(None, [item.result]))
    return {item: joined[root] for item, root in region_of.items()}


def _alteration(item: Item, partners: dict[Item, Item]) -> str:
    other = partners[item]
    aspects = {"attributes": item.attributes != other.attributes, "constants": False}
    aspects["operands"] = len(item.operands) != len(other.operands)
    for a, b, *sources in zip(item.operands, other.operands, item.sources, other.sources):
        if any(operand and operand not in partners for operand in (a, b)):
            continue  # that is part of a region
        if (a and partners[a]) is not b or sources[0] != sources[1]:
            are_constants = all(isinstance(source, tuple) and source[0] == "constant" for source in sources)
            aspects["constants" if are_constants else "operands"] = True
    differing = [name for name, differs in aspects.items() if differs]
    return f"{item.op} has other {' and '.join(differing)}" if differing else ""
