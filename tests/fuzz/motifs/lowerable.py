"""Operators and forms that old opsets and targets lack. Options drawn for the graph then have them lowered."""

import numpy as np

from .. import ops
from ..builder import Builder, need
from ..sizes import is_static
from ..value import Value
from .registry import motif, step


@step()
def rare_activation(g: Builder, x: Value) -> Value:
    need(x.is_float)
    return g.unary(g.choice(["Elu", "Gelu", "HardSwish", "Mish", "Selu", "Softsign", "Swish"]), x)


@motif()
def weak_comparison_or_mean(g: Builder) -> None:
    x = g.pick(kinds="fi", exact=True)
    other = g.tensor(x.dtype, x.shape[-1:])
    if x.is_float and g.chance(0.3):
        g.node("Mean", [x, other, x], x.shape)
    else:
        g.node(g.choice(["LessOrEqual", "GreaterOrEqual"]), [x, other], x.shape, np.dtype(bool))


@motif()
def contraction(g: Builder) -> None:
    """An Einsum of any indices, in any order. onnxruntime's crashes on empty operands."""
    sizes = {letter: g.dim() for letter in "abcd"}
    g.require(lambda *dims: min(dims) > 0, *sizes.values())
    terms = ["".join(g.sample("abcd", g.randint(1, 3))) for _ in range(g.randint(1, 3))]
    present = sorted(set("".join(terms)))
    kept = "".join(g.sample(present, g.randint(0, len(present))))
    operands = [g.input(np.dtype("f"), tuple(map(sizes.get, term)), tame=True) for term in terms]
    g.node("Einsum", operands, tuple(map(sizes.get, kept)), equation=f"{','.join(terms)}->{kept}")


@motif()
def pad_one_axis(g: Builder) -> None:
    need(g.opset >= 19)
    x = g.pick(kinds="f")
    axis, pads = g.randrange(x.rank), [g.randrange(3), g.randrange(3)]
    g.require(lambda *dims: min(dims) > 0, *x.shape)
    shape = tuple(size + sum(pads) if index == axis else size for index, size in enumerate(x.shape))
    operands = [x, g.constant(pads), None, g.constant([g.axis(axis, x.rank)])]
    y = g.value(x.dtype, shape, x.tolerance, x.tame)
    g.emit("Pad", operands, [y], mode=g.choice(["constant", "edge", "wrap"]))


@motif()
def normalize_groups(g: Builder) -> None:
    need(g.opset >= 21)
    x = g.input(np.dtype("f"), (g.dim(), 4, 5), tame=True)
    g.node("GroupNormalization", [x, g.weight(x.dtype, (4,)), g.weight(x.dtype, (4,))], x.shape, num_groups=2)


@motif()
def table_behind_product(g: Builder) -> None:
    y = ops.linear(g.pick([3], "f"), 3)
    rows = y.shape[1] if is_static(y.shape[1]) else 1
    g.elementwise("Add", g.maybe_shared(y), g.weight(y.dtype, g.choice([(1, 1, 3), (rows, 3)])))
