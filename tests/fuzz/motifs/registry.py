"""A motif adds a few nodes to a graph: what some rewrite looks for, or nearly so."""

import contextlib
from collections.abc import Callable

from ..builder import Builder, Unfit
from ..sizes import is_static
from ..value import Value

Step = Callable[[Builder, Value], Value]

MOTIFS: list[Callable[[Builder], object]] = []
STEPS: dict[str, list[Step]] = {}


def motif(weight: int = 1):
    def register(function):
        MOTIFS.extend([function] * weight)
        return function

    return register


def step(*families: str):
    """A step takes any tensor to another. Steps of one family are chained, so that they meet."""

    def register(function: Step) -> Step:
        for family in ("any", *families):
            STEPS.setdefault(family, []).append(function)
        return function

    return register


def wander(g: Builder, x: Value, family: str, count: int = 1) -> Value:
    for _ in range(count):
        with contextlib.suppress(Unfit):
            x = g.choice(STEPS[family])(g, x)
    return x


@motif(14)
def chain(g: Builder) -> None:
    x = g.pick(range(5))
    if g.chance(0.1) and is_static(*x.shape):  # something to fold
        x = g.weight(x.dtype, x.shape)
    wander(g, x, g.choice(["any", "any", *STEPS]), g.randint(2, 5))
