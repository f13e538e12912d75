"""What Keras and JAX export: rectifiers, norms, upsampling, selections and recurrences."""

from .. import ops
from ..builder import Builder, need
from ..sizes import product
from ..value import BOOL, FLOAT32, INT32, INT64, Value
from .composites import features, same
from .control import formal, merged, subgraph
from .registry import motif, wander


def image(g: Builder, channels: int, *space) -> Value:
    x = g.tensor(g.near(FLOAT32, g.float_type), (g.dim(), channels, *(space or g.shape(2))))
    g.require(lambda count: count > 0, product(x.shape))
    return x


@motif(2)
def rectifier(g: Builder) -> None:
    x = features(g)
    slope = g.choice([0.2, -0.5, 3, g.unary("Tanh", g.weight(x.dtype, x.shape[-1:]))])
    match g.randrange(3):
        case 0:
            leak = g.unary("Relu", -same(g, x)) if g.chance(0.6) else g.elementwise("Min", x, 0)
            g.elementwise(g.choice(["Add", "Sub"]), g.unary("Relu", x), g.maybe_shared(leak * slope))
        case 1:
            choice = g.elementwise(g.near("GreaterOrEqual", "Less"), same(g, x), 0)
            g.elementwise("Where", choice, x, x * slope)
        case _:
            g.elementwise("Max", x, same(g, x) * slope)


@motif(2)
def norm_that_centres_twice(g: Builder) -> None:
    need(g.float_type == FLOAT32)
    x = image(g, g.randint(1, 3), *g.choices([2, 3, 4], k=g.randint(1, 2)))
    axes = g.choice([[1], *[list(range(2, x.rank))] * 2])

    def mean(y: Value) -> Value:
        if axes != [1] and g.chance(0.5):
            return g.node("GlobalAveragePool", [y], (*y.shape[:2], *[1] * len(axes)))
        return ops.reduce("ReduceMean", y, g.near(axes, [0]))

    y = x - mean(x)
    rest = mean(same(g, y))
    spread = g.elementwise("Max", mean(y * y) - rest * rest, 0) + 0.1
    shape = g.choice([x.shape[2:], (x.shape[1], *[1] * (x.rank - 2))])
    y = y * (g.weight(x.dtype, shape) / g.unary("Sqrt", spread)) + g.weight(x.dtype, shape)
    if g.chance(0.6):
        ops.transpose(y, [0, *range(2, x.rank), 1])


@motif()
def instance_norm_between_views(g: Builder) -> None:
    x = image(g, 2)
    y = ops.unsqueeze(x, [g.randint(2, 4)])
    y = g.node("InstanceNormalization", [y, *(g.weight(x.dtype, (2,)) for _ in "sb")], y.shape, epsilon=0.1)
    ops.reshape(y, x.shape)


@motif(2)
def upsample(g: Builder) -> None:
    x = image(g, g.randint(1, 3))
    factors = g.choices([1, 2, 2, 3], k=2)
    if g.opset >= 13 and g.chance(0.4):
        shape = (*x.shape[:2], *(dim * factor + g.near(0, 1) for dim, factor in zip(x.shape[2:], factors)))
        g.node("Resize", [x, None, None, ops.compute_shape(g, shape)], shape, mode=g.choice([None, "linear"]))
        return
    for axis, factor in zip((2, 3), factors):
        place = axis + g.near(1, 0)
        y = ops.unsqueeze(x, [place])
        y = g.maybe_shared(ops.expand(y, (*y.shape[:place], factor, *y.shape[place + 1 :])))
        x = ops.reshape(y, (*x.shape[:axis], x.shape[axis] * factor, *x.shape[axis + 1 :]))


@motif(2)
def pixel_shuffle(g: Builder) -> None:
    channels, height, width = g.randint(1, 2), g.dim(), g.dim()
    deep, wide = (channels * 4, height, width), (channels, height * 2, width * 2)
    before, parts, perm, after = g.choice(
        [
            (deep, (2, 2, channels, height, width), [3, 4, 1, 5, 2], wide),
            (deep, (channels, 2, 2, height, width), [1, 4, 2, 5, 3], wide),
            (wide, (channels, height, 2, width, 2), [3, 5, 1, 2, 4], deep),
        ]
    )
    x = image(g, *before)
    y = ops.transpose(ops.reshape(x, (x.shape[0], *parts)), [0, *g.near(perm, g.sample(perm, 5))])
    ops.reshape(y, (x.shape[0], *after))


@motif()
def choice_by_masks(g: Builder) -> None:
    dtype = g.choice([INT32, INT64])
    x = g.tensor(dtype, g.shape(g.randint(1, 2)))
    choice = g.node("Less", [ops.cast(x, FLOAT32), g.scalar(g.randrange(2), FLOAT32)], x.shape, BOOL)
    (x + 5) * ops.cast(choice, dtype) + x * ops.cast(g.unary("Not", choice), dtype)


@motif()
def assign_columns(g: Builder) -> None:
    x, first = g.tensor(g.float_type, (2, 5)), g.randrange(4)
    places = [[[row, column] for column in (first, g.near(first + 1, first - 1))] for row in range(2)]
    y = g.node("ScatterND", [x, g.constant(places), g.tensor(x.dtype, (2, 2))], x.shape)
    wander(g, y, "slices", g.randrange(2))


def _cell(g: Builder, x: Value, state: Value, *memory: Value) -> list[Value]:
    def gates(y: Value, count: int) -> list[Value]:
        return ops.split(ops.linear(y, 2 * count), 1, [2] * count)

    if memory:
        sums = [a + b for a, b in zip(gates(x, 4), gates(state, 4))]
        admit, forget, output = (g.unary("Sigmoid", each) for each in sums[:3])
        kept = forget * memory[0] + admit * g.unary("Tanh", sums[3])
        return [output * g.unary("Tanh", kept), kept]
    if g.chance(0.3):
        return [g.unary(g.near("Tanh", "Sigmoid"), ops.linear(x, 2) + ops.linear(state, 2))]
    fed, recurrent = gates(x, 3), gates(state, 3)
    update, reset = (g.unary("Sigmoid", a + b) for a, b in zip(fed[:2], recurrent))
    return [update * state + (1 - g.near(update, reset)) * g.unary("Tanh", fed[2] + reset * recurrent[2])]


@motif(2)
def recurrent_loop(g: Builder) -> None:
    """As TensorFlow writes it: with a counter of its own, which the condition compares as a float."""
    need(g.opset >= 13)
    length, batch = g.choice([3, 12, g.choice(g.dims)]), g.choice([1, 2, 2, g.dim()])
    g.require(lambda *sizes: min(sizes) > 0, length, batch)
    x = g.tensor(FLOAT32, (length, batch, 3))
    initial = [
        g.constant(g.near(0, -1), INT32),
        *(g.tensor(FLOAT32, (batch, 2)) for _ in range(g.randint(1, 2))),
    ]
    count = ops.compute_scalar(g, length)
    with g.nested() as scope:
        index, going, counter = g.value(INT64, ()), g.value(BOOL, ()), g.value(INT32, ())
        states = [formal(g, state) for state in initial[1:]]
        updated = _cell(g, ops.gather(x, counter, 0), *states)
        counted = g.node("Add", [counter, g.constant(1, INT32)], ())
        goes_on = g.node("Less", [ops.cast(counted, FLOAT32), ops.cast(count, FLOAT32)], (), BOOL)
        collected = g.unary("Identity", updated[0])
    body = subgraph(g, scope, [index, going, counter, *states], [goes_on, counted, *updated, collected])
    results = [merged(g, y.shape, y) for y in (counted, *updated)]
    stack = merged(g, (length, batch, 2), collected)
    g.emit("Loop", [count, g.constant(1, BOOL), *initial], [*results, stack], body=body)
    results[0].used = g.near(True, False)
    if g.chance(0.4):
        ops.gather(stack, g.constant(g.near(-1, 0)), 0)


@motif()
def layer_on_stored_image(g: Builder) -> None:
    """Something to fold."""
    table = g.weight(g.float_type, (1, 2, 4, 6))
    match g.randrange(3):
        case 0:
            y = g.node("Conv", [table, g.weight(table.dtype, (2, 2, 3, 2))], (1, 2, 2, 3), strides=[1, 2])
        case 1:
            pool = g.choice(["AveragePool", "MaxPool"])
            y = g.node(pool, [table], (1, 2, 2, 3), kernel_shape=[2, 2], strides=[2, 2])
        case _:
            need(g.opset >= 13)
            mode = g.choice(["nearest", "linear", "cubic"])
            y = g.node("Resize", [table, None, None, g.constant([1, 2, 2, 3])], (1, 2, 2, 3), mode=mode)
    y + g.tensor(y.dtype, y.shape)


@motif()
def activation_of_embedding(g: Builder) -> None:
    indices = ops.cast(g.tensor(BOOL, g.shape(g.randint(1, 2))), INT64)
    rows = g.maybe_shared(ops.gather(g.weight(g.float_type, (2, 3)), indices, 0))
    y = g.maybe_shared(rows + g.weight(rows.dtype, g.near((3,), rows.shape[-2:])))
    wander(g, y * g.unary("Sigmoid", y), "arithmetic", g.randrange(2))
