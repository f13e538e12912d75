"""Where the items of a batch lie in a value. Shapes here are those of one item, as the original has them."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..dims import Size, divide_exactly, product
from ..graph.facts import Shape


class Unproven(Exception):
    """A node may not give each item its own result. The argument says why."""


@dataclass(frozen=True)
class Place:
    """An axis of the size `outer * inner` becomes `[outer, batch, inner]`, merged into one."""

    axis: int
    outer: Size = 1
    is_guess: bool = field(default=False, compare=False)  # a Reshape could have meant another one as well

    def is_whole(self, shape: Shape) -> bool:
        """Whether the axis holds nothing but the batch."""
        return shape[self.axis] == 1

    def inner(self, shape: Shape) -> Size | None:
        return divide_exactly(shape[self.axis], self.outer)


def places_in_view(place: Place, shape: Shape, view: Shape) -> list[Place]:
    """The places in `view` that have the elements in the same order as `place` in `shape`, the likeliest first."""
    ahead = product(shape[: place.axis]) * place.outer
    found = [
        Place(axis, outer)
        for axis, size in enumerate(view)
        if (outer := divide_exactly(ahead, product(view[:axis]))) is not None
        and divide_exactly(size, outer) is not None
    ]
    # The last axis is mostly one of features, which a product or a norm is about to read whole.
    found.sort(key=lambda each: (not each.is_whole(view), each.axis == len(view) - 1, each.outer != 1))
    return found


def likely_places(place: Place, shape: Shape, view: Shape) -> list[Place]:
    """As `places_in_view`, but an axis of size 1 is taken to be the batch's own if there is one."""
    found = places_in_view(place, shape, view)
    found = [each for each in found if each.is_whole(view)] or found
    return [Place(each.axis, each.outer, len(found) > 1) for each in found]


def readings(place: Place, shape: Shape) -> list[Place]:
    """The place, and the others that it may stand for."""
    return list(dict.fromkeys([place, *likely_places(place, shape, shape)])) if place.is_guess else [place]
