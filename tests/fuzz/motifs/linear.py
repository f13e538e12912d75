"""Convolutions, pools and matrix products, with what may fold into them on either side."""

import math

from .. import ops
from ..builder import Builder, need
from ..sizes import Dim, combine, is_static, product
from ..value import INT8, INT64, UINT8, Value
from .registry import motif, wander


def per_channel(g: Builder, x: Value, axis: int) -> Value:
    along_axis = (x.shape[axis], *[1] * (x.rank - axis % x.rank - 1))
    usual = g.choice([along_axis, along_axis, (*[1] * (axis % x.rank), *along_axis), ()])
    return g.weight(
        x.dtype, g.near(usual, x.shape[-1:], x.shape[:1] + (1,) * (x.rank - 1), (1,) * (x.rank + 1))
    )


def batch_norm(g: Builder, x: Value) -> Value:
    need(x.rank >= 2)
    statistics = [g.weight(x.dtype, x.shape[1:2], positive=index == 3) for index in range(4)]
    return g.node("BatchNormalization", [x, *statistics], x.shape, epsilon=g.choice([None, 1e-3, 0.5]))


def scale_and_shift(g: Builder, x: Value, axis: int, count: int) -> Value:
    for _ in range(count):
        name = g.choice(
            ["Add", "Add", "Mul", "Mul", "Sub", "Div", "BatchNormalization", "BatchNormalization"]
        )
        need(x.rank >= 2)
        if name == "BatchNormalization":
            x = batch_norm(g, x) if x.is_float else x
        elif x.is_float or name != "Div":
            x = g.elementwise(name, *[x, per_channel(g, x, axis)][:: g.near(1, -1)])
    return x


def feature_map(g: Builder) -> Value:
    x = g.find(lambda x: x.rank in (3, 4) and x.is_float and x.shape[1] in (1, 2, 3, 4, 6))
    if not x or g.chance(0.4):
        space = [g.choice([5, 6, g.choice(g.dims) + 2]) for _ in range(g.choice([1, 2, 2]))]
        x = g.input(g.float_type, (g.dim(), g.choice([1, 2, 4]), *space))
    x = scale_and_shift(g, x, 1, g.choice([0, 0, 1, 2]))
    if g.chance(0.35):
        pads = [(0, 0), g.near((0, 0), (1, 1)), *((g.randrange(3), g.near(1, -1)) for _ in x.shape[2:])]
        x = ops.pad(x, pads, g.near(g.choice([None, 0]), 1, -math.inf), g.near(None, "edge", "reflect"))
    return x


def window(g: Builder, x: Value, dilated: bool) -> tuple[dict, list[Dim]]:
    """The attributes of a sliding window, and the spatial dims that it yields."""
    rank = x.rank - 2
    kernel, strides = g.choices([1, 2, 3, 3], k=rank), g.choices([1, 1, 2], k=rank)
    automatic = g.choice([None] * 5 + ["VALID", "SAME_UPPER", "SAME_LOWER"])
    dilations = g.choices([1, 1, 2], k=rank) if dilated and not automatic else [1] * rank
    pads = [0] * 2 * rank if automatic or g.chance(0.4) else [g.randrange(size) for size in kernel * 2]
    space = []
    for axis, dim in enumerate(x.shape[2:]):
        g.require(lambda size: size > 0, dim)
        if automatic in ("SAME_UPPER", "SAME_LOWER"):
            need(
                kernel[axis] >= strides[axis]
            )  # or else the padding is negative, which runtimes read differently
            room = dim - 1
        else:
            room = dim + (pads[axis] + pads[axis + rank] - dilations[axis] * (kernel[axis] - 1) - 1)
        g.require(lambda size: size >= 0, room)
        space.append(room // strides[axis] + 1)
    attributes = {"kernel_shape": kernel, "auto_pad": automatic, "pads": pads if any(pads) else None}
    steps = {"strides": strides, "dilations": dilations}
    return attributes | {name: sizes for name, sizes in steps.items() if max(sizes) > 1}, space


def groups_and_channels(g: Builder, x: Value) -> tuple[int, int]:
    need(x.rank in (3, 4) and is_static(x.shape[1]) and x.shape[1])
    groups = g.choice([1, 1, x.shape[1], math.gcd(2, x.shape[1])])
    return groups, groups * g.randint(1, 3)


def finish_convolution(
    g: Builder, name: str, x: Value, weights: Value, shape: tuple, attributes: dict
) -> None:
    for _ in range(g.near(1, 2)):  # tied weights
        bias = g.weight(x.dtype, shape[1:2]) if g.chance(0.5) else None
        y = scale_and_shift(g, g.node(name, [x, weights, bias], shape, **attributes), 1, g.randrange(4))
        wander(g, y, "clips", g.randrange(2))


@motif(5)
def convolution(g: Builder) -> None:
    x = feature_map(g)
    groups, channels = groups_and_channels(g, x)
    attributes, space = window(g, x, dilated=True)
    weights = g.weight(x.dtype, (channels, x.shape[1] // groups, *attributes["kernel_shape"]))
    attributes |= {"group": groups} | ({"kernel_shape": None} if g.chance(0.3) else {})
    finish_convolution(g, "Conv", x, weights, (x.shape[0], channels, *space), attributes)


@motif(2)
def transposed_convolution(g: Builder) -> None:
    x = feature_map(g)
    groups, channels = groups_and_channels(g, x)
    rank, kernel, stride, pad = x.rank - 2, g.randint(2, 3), g.randint(1, 2), g.randrange(2)
    extra = g.randrange(stride)
    space = [(dim - 1) * stride + (kernel - 2 * pad + extra) for dim in x.shape[2:]]
    g.require(lambda *sizes: min(sizes) > 0, *space, *x.shape)
    weights = g.weight(x.dtype, (x.shape[1], channels // groups, *[kernel] * rank))
    attributes = {"strides": [stride] * rank, "pads": [pad] * 2 * rank, "output_padding": [extra] * rank}
    finish_convolution(
        g, "ConvTranspose", x, weights, (x.shape[0], channels, *space), attributes | {"group": groups}
    )


@motif(2)
def pool(g: Builder) -> None:
    x, kind = feature_map(g), g.choice(["Max", "Average"])
    need(x.rank in (3, 4))
    if g.chance(0.2):
        wander(g, g.node(f"Global{kind}Pool", [x], (*x.shape[:2], *[1] * (x.rank - 2))), "views")
        return
    attributes, space = window(g, x, dilated=False)
    if kind == "Average":
        attributes["count_include_pad"] = g.choice([None, 1])
    if g.opset >= 10 and not attributes["auto_pad"] and g.chance(0.2):
        kernel = attributes["kernel_shape"]
        attributes = {"kernel_shape": kernel, "strides": kernel, "ceil_mode": 1}
        space = [combine(lambda size, step: -(-size // step), *pair) for pair in zip(x.shape[2:], kernel)]
        g.require(lambda *rooms: min(rooms) >= 0, *(dim - size for dim, size in zip(x.shape[2:], kernel)))
    g.node(f"{kind}Pool", [x], (*x.shape[:2], *space), **attributes)


def image_to_pool(g: Builder) -> Value:
    """Mostly with known bounds, without which a MaxPool has to stay as it is."""
    space = [g.choice([4, 5, g.choice(g.dims) + 2, g.choice(g.dims)]) for _ in range(g.randint(1, 2))]
    shape = (g.dim(), g.randint(1, 2), *space)
    if g.chance(0.25):
        return g.unary(g.choice(["Relu", "Tanh"]), g.tensor(g.float_type, shape))
    return ops.cast(g.tensor(g.choice([UINT8, UINT8, INT8]), shape), g.float_type)


@motif()
def pool_with_indices(g: Builder) -> None:
    need(g.opset >= 8)
    x = image_to_pool(g)
    attributes, space = window(g, x, dilated=g.opset >= 10)
    kinds = [(dtype, (*x.shape[:2], *space)) for dtype in (x.dtype, INT64)]
    need(not x.tolerance)  # rounding could move the maximum
    _, indices = g.results("MaxPool", [x], kinds, storage_order=g.choice([None, 1]), **attributes)
    g.maybe_unread(indices)


@motif()
def pad_and_pool(g: Builder) -> None:
    x, kind = image_to_pool(g), g.choice(["Max", "Average"])
    pads = [(0, 0), g.near((0, 0), (0, 1)), *(g.choices([0, 0, 1, g.near(1, 2)], k=2) for _ in x.shape[2:])]
    fill = g.choice([None, 0, -1, -128]) if kind == "Max" else g.near(None, 1)
    x = g.maybe_shared(ops.pad(x, pads, fill, g.near(None, "edge")))
    attributes, space = window(g, x, dilated=kind == "Max" and g.opset >= 10 and g.chance(0.2))
    if kind == "Average":
        attributes["count_include_pad"] = g.choice([None, 1])
    g.node(f"{kind}Pool", [x], (*x.shape[:2], *space), **attributes)


def maybe_transposed(g: Builder, dtype, shape: tuple) -> Value:
    make = g.choice([g.weight, g.weight, g.tensor])
    if len(shape) >= 2 and g.chance(0.3):
        return ops.swap_last(make(dtype, (*shape[:-2], shape[-1], shape[-2])))
    return make(dtype, shape)


@motif(5)
def matrix_product(g: Builder) -> None:
    x = wander(g, g.pick(kinds=g.near("f", "i")), g.choice(["constants", "transposes"]), g.randrange(2))
    need(x.rank)
    inner, leading, width = x.shape[-1], x.shape[:-1], g.randint(1, 4)
    flattened = x.rank > 2 and g.chance(0.3)
    x = ops.reshape(x, (product(leading), inner)) if flattened else x
    for _ in range(g.choice([1, 1, 1, 3])):  # projections of one input
        shape = g.near((inner, width), (inner,), (*x.shape[:-2], inner, width), (2, 1, inner, width))
        y = ops.matmul(x, maybe_transposed(g, x.dtype, shape))
        if flattened:
            y = ops.reshape(y, (*g.near(leading, leading[::-1]), width))
        y = wander(g, y, g.choice(["axes", "slices"]), g.choice([0, 0, 0, 1, 2]))
        y = scale_and_shift(g, y, -1, g.randrange(3))
        if g.chance(0.15):
            wander(g, ops.linear(y, g.randint(2, 4)), "slices", g.randrange(2))


@motif(3)
def gemm(g: Builder) -> None:
    rows, inner, columns = g.dim(), g.randint(1, 4), g.randint(1, 4)
    flip_a, flip_b, dtype = int(g.chance(0.2)), g.randrange(2), g.float_type
    a = maybe_transposed(g, dtype, (inner, rows) if flip_a else (rows, inner))
    b = maybe_transposed(g, dtype, (columns, inner) if flip_b else (inner, columns))
    bias = g.weight(dtype, g.choice([(columns,), (columns,), (), (1, columns), (rows, 1), (rows, columns)]))
    factors = {name: g.choice([None, None, 1.0, 0.5, -2.0]) for name in ("alpha", "beta")}
    operands = [a, b] if g.opset >= 11 and g.chance(0.4) else [a, b, bias]
    y = g.node("Gemm", operands, (rows, columns), transA=flip_a or None, transB=flip_b or None, **factors)
    y = scale_and_shift(g, wander(g, y, "axes", g.choice([0, 0, 1])), -1, g.randrange(3))
    if g.chance(0.2):
        g.elementwise(g.choice(["Add", "Sum"]), y, g.tensor(dtype, y.shape))


@motif()
def einsum(g: Builder) -> None:
    equation = g.choice(
        [
            "ij,jk->ik",
            "bij,bjk->bik",
            "bij,bkj->bik",
            "bij,jk->bik",
            "ij,jk->ki",
            "ij,ij->i",
            "ij->ji",
            "bij,bjk->ik",
        ]
    )
    dims = {letter: g.dim() for letter in "bijk"}
    terms = equation.replace("->", ",").split(",")
    *operands, result = [tuple(dims[letter] for letter in term) for term in terms]
    g.require(lambda count: count > 0, product([dim for shape in operands for dim in shape]))
    g.node("Einsum", [g.tensor(g.float_type, shape) for shape in operands], result, equation=equation)
