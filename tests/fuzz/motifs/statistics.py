"""Means and variances that are spelled as sums, and reductions that meet."""

from .. import ops
from ..builder import Builder
from ..sizes import in_each_run, product
from .composites import divide, features, over_root, same, square
from .layout import some_axes
from .registry import motif, wander

_OF_FLOATS = ["ReduceMean", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceLogSumExp"]


@motif()
def sum_over_count(g: Builder) -> None:
    x = features(g)
    axes = g.choice([[-1], [-1], some_axes(g, x.rank)])
    # A dynamic count is right in the first run only.
    count = in_each_run(product([x.shape[axis] for axis in axes]))[0]
    total = g.maybe_shared(ops.reduce(g.near("ReduceSum", "ReduceL1"), x, axes, g.chance(0.5)))
    wander(g, divide(g, total, g.near(count, count + 1) or 1), "arithmetic", g.randrange(2))


@motif()
def variance_from_mean_square(g: Builder) -> None:
    """As Flax normalizes."""
    x = features(g)
    axes, keep = g.choice([[-1], [-1], [-2, -1], [0]]), g.chance(0.6)
    mean = ops.reduce("ReduceMean", x, axes, keep)
    mean_square = ops.reduce(
        g.near("ReduceMean", "ReduceSum"), square(g, same(g, x)), g.near(axes, [0]), keep
    )
    difference = g.maybe_shared(mean_square - (mean * mean if g.near(True, False) else mean))
    variance = g.unary("Relu", difference) if g.chance(0.4) else g.elementwise("Max", difference, 0)
    if not keep:
        mean, variance = (ops.unsqueeze(y, axes) for y in (mean, variance))
    over_root(g, x - mean, g.maybe_shared(variance))


@motif(2)
def reduce_in_two_steps(g: Builder) -> None:
    x = g.pick(range(2, 5), "fi")
    name = g.choice(["ReduceSum", "ReduceMax", "ReduceMin", *_OF_FLOATS * x.is_float])
    if g.chance(0.5):
        y, keep = ops.transpose(x, g.sample(range(x.rank), x.rank)), g.near(False, True)
    else:
        keep = g.chance(0.5)
        y = ops.reduce(g.near(name, "ReduceSum"), x, [g.randrange(x.rank)], g.near(keep, not keep))
    ops.reduce(name, g.maybe_shared(y), some_axes(g, y.rank), keep)
