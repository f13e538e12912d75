"""Constants of every magnitude around products, and what reaches a convolution through views."""

import numpy as np

from .. import ops
from ..builder import Builder, need
from ..sizes import RUNS, in_run
from ..value import FLOAT32, INT32, INT64, Value
from .linear import scale_and_shift
from .registry import motif


def around(g: Builder, center: float, spread: float, shape: tuple) -> Value:
    feeds = [center + spread * g.draw(FLOAT32, in_run(shape, run)) for run in range(RUNS)]
    return g.input(FLOAT32, shape, True, feeds)


def layer(g: Builder, x: Value, size: float = 1, bias: float = 0) -> Value:
    """A product or a convolution over axis 1, with weights of about this size."""
    shape = (x.shape[1], 3) if x.rank == 2 else (3, x.shape[1], 1)
    weights = g.constant(g.numbers.standard_normal(shape) * size, x.dtype)
    offsets = g.constant(g.numbers.standard_normal(3) * bias, x.dtype)
    result = (x.shape[0], 3, *x.shape[2:])
    if x.rank == 2 and g.chance(0.5):
        return g.node("MatMul", [x, weights], result) + offsets
    return g.node("Gemm" if x.rank == 2 else "Conv", [x, weights, offsets], result)


@motif(2)
def centering(g: Builder) -> None:
    """Taking a large mean away is exact, and leaves small numbers whose digits all count."""
    mean = g.choice([100, 250, 1000, 30000])
    x = around(g, mean, mean * 1e-5, g.choice([(g.dim(), 2), (g.dim(), 2, 3)]))
    centered = x - g.constant(mean, FLOAT32)
    centered.tolerance = 0
    if g.chance(0.4):
        centered = g.elementwise(g.choice(["Add", "Mul"]), centered, g.constant(mean / 3001, FLOAT32))
    if g.chance(0.8):
        layer(g, centered, 300, 0.01)


@motif(2)
def tiny_factors(g: Builder) -> None:
    """Factors that bring huge numbers down one by one, but whose product underflows."""
    ahead, behind = (g.choices([1e-4, 1e-7, 1e-7, 1e-12], k=g.randrange(3)) for _ in range(2))
    size = g.choice([1e-20, 1e-30, 1e-36])
    need((restoring := 1 / (1e36 * size * np.prod([*ahead, *behind]))) < 1e30)
    first = len(g.scope.values)
    x = around(g, 0, 1e36, g.choice([(g.dim(), 2), (g.dim(), 2, 3)]))
    for factor in ahead:
        x = x * g.constant(factor, FLOAT32)
    x = layer(g, x, size)
    for factor in behind:
        x = x * g.constant(factor, FLOAT32)
    x = g.unary("Abs", x)
    # The noise that stands for rounding suits numbers near 1, and would drown these. Only the result is read.
    for value in g.scope.values[first:]:
        value.tolerance, value.tame = 0, False
    del g.scope.values[first:]
    x * g.constant(restoring, FLOAT32)


@motif(2)
def products_in_a_row(g: Builder) -> None:
    x = g.tensor(g.float_type, (*g.shape(g.randint(1, 2)), g.randint(1, 3)))
    x = g.unary("Tanh", x) if g.chance(0.8) else x
    for width in (g.near(6, 1), g.randint(1, 3)):
        x = g.maybe_shared(ops.linear(x, width))
    if g.chance(0.3):
        g.unary("Relu", x)


@motif(2)
def channels_last_convolution(g: Builder) -> None:
    x = g.tensor(g.float_type, (g.dim(), g.choice([3, g.choice(g.dims) + 2]), 2))
    x = scale_and_shift(g, x, -1, g.randrange(3))
    need(x.rank == 3)
    if g.chance(0.6):
        x = ops.pad(x, [(0, 0), (g.randrange(3), g.randrange(2)), (0, g.near(0, 1))], g.near(None, 1), None)
    x = g.maybe_shared(ops.transpose(x, [0, 2, 1]))
    x = ops.unsqueeze(x, [2]) if g.chance(0.5) else x
    weights = g.weight(x.dtype, (3, *x.shape[1:-1], 2))
    bias = g.constant(np.zeros(3), x.dtype) if g.chance(0.3) else None
    y = g.node("Conv", [x, weights, bias], (x.shape[0], 3, *x.shape[2:-1], x.shape[-1] - 1))
    scale_and_shift(g, -y if g.chance(0.3) else y, 1, g.randrange(2))


@motif()
def space_to_batch_convolution(g: Builder) -> None:
    block, batch, height, width = g.randint(2, 3), g.dim(), g.randint(2, 3), g.randint(2, 3)
    x = ops.transpose(g.tensor(g.float_type, (batch, height * block, width * block, 2)), [3, 0, 1, 2])
    g.require(lambda size: size > 0, batch)
    x = g.node("SpaceToDepth", [x], (2, batch * block**2, height, width), blocksize=block)
    x, pad = g.maybe_shared(ops.transpose(x, [1, 0, 2, 3])), g.randrange(2)
    height, width = height - 1 + pad, width - 1
    weights = g.weight(x.dtype, (3, 2, 2, 2))
    y = g.node("Conv", [x, weights], (x.shape[0], 3, height, width), pads=[pad, 0, 0, 0])
    mode = g.near(None, "CRD") if g.opset >= 11 else None
    shape = (3, batch, height * block, width * block)
    y = g.node("DepthToSpace", [ops.transpose(y, [1, 0, 2, 3])], shape, blocksize=block, mode=mode)
    ops.transpose(y, [1, 2, 3, 0])


@motif()
def one_hot_product(g: Builder) -> None:
    ids = g.tensor(g.choice([INT32, INT64]), g.shape(g.randint(1, 2)))
    classes = g.constant(g.near([0, 1, 2], [1, 2, 3], [0, 2, 1]), ids.dtype)
    hot = ops.cast(g.elementwise("Equal", ops.unsqueeze(ids, [ids.rank]), classes), g.float_type)
    ops.linear(g.maybe_shared(hot), 2)


@motif()
def convolution_on_whole_blocks(g: Builder) -> None:
    """Space to batch pads to a multiple of its block, and batch to space crops by as much."""
    need(g.opset >= 11)
    x = ops.pad(g.tensor(g.float_type, (g.dim(), 2, g.choice(g.dims))), [(0, 0), (0, 0), (1, 0)], 1, None)
    length = x.shape[2]
    excess = length - length // 2 * 2
    amount = g.elementwise("Mod", ops.read_dim(x, 2), g.constant([2]))
    behind = g.near(1, 2)
    pads = ops.concat([g.constant([0, 0, 1, 0, 0]), amount + g.constant([behind])], 0)
    x = g.node("Pad", [x, pads], (*x.shape[:2], length + excess + behind + 1))
    y = g.node("Conv", [x, g.weight(x.dtype, (2, 2, 3))], (*x.shape[:2], x.shape[2] - 2))
    is_zero = g.elementwise("Equal", amount, g.constant([0]))
    far = g.constant([2**31 - 1]) * ops.cast(is_zero, INT64)
    end = amount * -ops.cast(g.unary("Not", is_zero), INT64) + far
    g.node("Slice", [y, g.constant([0]), end, g.constant([2])], (*y.shape[:2], y.shape[2] - excess))
