"""Convolutions with enough channels to be respelled for kernels that work on blocks of them."""

from ..builder import Builder, need
from ..value import FLOAT32, Value
from .linear import scale_and_shift, window
from .registry import motif

CHANNELS = 16


def convolved(g: Builder, x: Value, channels: int, groups: int = 1) -> Value:
    need(x.shape[1] == CHANNELS)
    attributes, space = window(g, x, dilated=True)
    weights = g.weight(x.dtype, (channels, CHANNELS // groups, *attributes["kernel_shape"]))
    bias = g.weight(x.dtype, (channels,)) if g.chance(0.5) else None
    return g.node("Conv", [x, weights, bias], (x.shape[0], channels, *space), group=groups, **attributes)


def upsampled(g: Builder, x: Value) -> Value:
    stride, taps, pads, extra = g.randint(1, 2), g.randint(1, 2), g.choices([0, 1, 1], k=2), g.near(0, 1)
    size = g.near(stride * taps, 3)
    length = (x.shape[2] - 1) * stride + (size - sum(pads) + extra % stride)
    g.require(lambda *sizes: min(sizes) > 0, length, x.shape[0])
    operands = [x, g.weight(x.dtype, (CHANNELS, CHANNELS, size)), g.weight(x.dtype, (CHANNELS,))]
    attributes = {"strides": [stride], "pads": pads, "output_padding": [extra % stride]}
    return g.node("ConvTranspose", operands, (*x.shape[:2], length), **attributes)


@motif(2)
def vocoder(g: Builder) -> None:
    x = g.input(FLOAT32, (g.dim(), CHANNELS, g.choice([3, *g.dims])))
    x = upsampled(g, x) if g.chance(0.5) else convolved(g, x, CHANNELS, g.choice([1, CHANNELS]))
    if g.chance(0.6):
        weights = g.weight(x.dtype, (CHANNELS, CHANNELS, 3))
        x = x + g.node("Conv", [g.unary("LeakyRelu", x), weights], x.shape, pads=[1, 1])
    convolved(g, scale_and_shift(g, x, 1, g.randrange(2)), g.randint(1, 2))


@motif()
def shifted_feature_map(g: Builder) -> None:
    x = g.input(FLOAT32, (g.dim(), CHANNELS, g.choice(g.dims) + 2, 4))
    x = g.unary("Relu", convolved(g, x, CHANNELS, CHANNELS))
    x = x + g.weight(FLOAT32, g.choice([(), (CHANNELS, 1, 1)]))
    convolved(g, x, *g.choice([(CHANNELS, CHANNELS), (2, 1)]))
