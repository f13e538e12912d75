"""Subgraphs, local functions, sequences and optionals."""

import contextlib

import onnx
from onnx import helper

from .. import ops
from ..builder import Builder, Scope, Unfit, need
from ..sizes import RUNS, Dim, Dynamic, combine, in_each_run, replaced
from ..value import BOOL, INT64, TOLERANCE, Value
from .layout import any_axis
from .registry import MOTIFS, motif, wander
from .shapes import comparison

DOMAIN = "local"


def subgraph(g: Builder, scope: Scope, inputs: list[Value], outputs: list[Value]) -> onnx.GraphProto:
    declared = [[value.declare() for value in values] for values in (inputs, outputs)]
    return helper.make_graph(scope.nodes, f"body{next(g.counter)}", *declared, scope.initializers)


def compute_like(g: Builder, x: Value, same_shape: bool) -> Value:
    """Fill the current scope with nodes, and return a result of its own that resembles x."""
    known = len(g.scope.values)
    if g.chance(0.4):
        with contextlib.suppress(Unfit):
            g.choice(MOTIFS)(g)
    wander(g, x, g.choice(["any", "arithmetic", "slices"]), g.randrange(4))
    for y in reversed(g.scope.values[known:]):
        fits = y.shape == x.shape if same_shape else y.shape is not None and y.rank == x.rank
        if fits and y.dtype == x.dtype and y not in g.inputs:
            return y
    return g.unary("Identity", x)


def merged(g: Builder, shape: tuple, *sources: Value) -> Value:
    tolerance = max(source.tolerance for source in sources)
    return g.value(sources[0].dtype, shape, tolerance, all(source.tame for source in sources))


def condition(g: Builder) -> tuple[Value, Dim]:
    match g.randrange(4):
        case 0:
            holds = g.randrange(2)
            return g.constant(holds, BOOL), holds
        case 1:
            holds = Dynamic(g.choices([0, 1], k=RUNS))
            return g.runtime_number(holds, dtype=BOOL), holds
    return comparison(g, g.randrange(2))


def branch(g: Builder, flag: Value, holds: Dim, *arms) -> Value:
    bodies, results = {}, []
    for name, taken, arm in zip(("then_branch", "else_branch"), (1, 0), arms):
        with g.nested({run for run, value in enumerate(in_each_run(holds)) if value == taken}) as scope:
            results.append(arm())
        bodies[name] = subgraph(g, scope, [], results[-1:])
    shape = [
        combine(lambda flag, a, b: a if flag else b, holds, *dims)
        for dims in zip(*(y.shape for y in results))
    ]
    y = merged(g, shape, *results)
    g.emit("If", [flag], [y], **bodies)
    return y


@motif(4)
def either(g: Builder) -> None:
    x, same_shape = g.pick(), g.opset < 11 or g.chance(0.5)
    y = branch(g, *condition(g), *[lambda: compute_like(g, x, same_shape)] * 2)
    wander(g, y, "any", g.randrange(2))


@motif()
def fact_of_one_branch(g: Builder) -> None:
    """The branch runs only where a dim has one size, which says nothing about it elsewhere."""
    need(g.opset >= 11)  # before, both branches had to give one shape
    dim = g.choice(g.dims)
    x = g.tensor(g.float_type, (g.dim(), dim))
    flag = g.node("Equal", [ops.read_dim(x, 1), g.constant([dim[0]])], (1,), BOOL)
    holds = combine(lambda size: int(size == dim[0]), dim)
    branch(g, flag, holds, lambda: ops.matmul(x, g.weight(x.dtype, (dim[0], dim[0]))), lambda: -x)
    ops.shape_of(x)


def formal(g: Builder, like: Value, shape: tuple | None = None) -> Value:
    """An input of a body. Earlier rounds may have left anything in it."""
    tolerance = max(like.tolerance, TOLERANCE.get(like.dtype, 0))
    value = g.value(like.dtype, like.shape if shape is None else shape, tolerance, not like.is_float)
    g.scope.values.append(value)
    return value


@motif(3)
def loop(g: Builder) -> None:
    need(g.opset >= 11)
    x, trips = g.pick(kinds="fi"), g.choice([0, 1, 1, 2, 3, g.choice(g.dims)])
    grows, stops_early, collects = g.chance(0.2), g.chance(0.2), g.chance(0.4)
    count = ops.compute_scalar(g, trips)
    rounds = combine(min, trips, 2) if stops_early else trips
    with g.nested() as scope:
        index, going = g.value(INT64, ()), g.value(BOOL, ())
        if grows:  # its length differs from round to round, so nothing else may use it
            state = merged(g, x.shape, x)
            updated = ops.concat([state, x], 0)
            length = ops.read_dim(state, 0)
        else:
            state = formal(g, x)
            updated = compute_like(g, state, True)
            updated = (
                g.node("Add", [updated, ops.cast(index, x.dtype)], x.shape) if g.chance(0.4) else updated
            )
        goes_on = (
            g.node("Less", [index, g.constant(1)], (), BOOL) if stops_early else g.unary("Identity", going)
        )
        collected = [g.unary("Identity", length if grows else g.choice([state, updated, index]))] * collects
    if collects:  # onnxruntime guesses the shape of an empty collection
        g.require(lambda count: count > 0, rounds)
    body = subgraph(g, scope, [index, going, state], [goes_on, updated, *collected])
    results = [merged(g, replaced(x.shape, 0, x.shape[0] * (rounds + 1)) if grows else x.shape, updated)]
    results += [merged(g, (rounds, *y.shape), y) for y in collected]
    g.emit(
        "Loop", [count, g.constant(1, BOOL) if stops_early or g.chance(0.6) else None, x], results, body=body
    )
    ops.shape_of(results[0])
    g.outputs += results


@motif()
def scan(g: Builder) -> None:
    need(g.opset >= 11)
    x = g.pick(range(2, 4), "f")
    axis = any_axis(g, x)
    g.require(lambda *sizes: min(sizes) > 0, *x.shape)
    start = g.tensor(x.dtype, replaced(x.shape, axis))
    with g.nested() as scope:
        state, item = formal(g, start), formal(g, x, start.shape)
        updated = compute_like(g, state + item, True)
        emitted = compute_like(g, item, True)
    need(updated is not emitted)
    position, stacked = g.randrange(x.rank), list(start.shape)
    stacked.insert(position, x.shape[axis])
    g.emit(
        "Scan",
        [start, x],
        [merged(g, start.shape, updated), merged(g, stacked, emitted)],
        body=subgraph(g, scope, [state, item], [updated, emitted]),
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_input_directions=[g.randrange(2)],
        scan_output_axes=[position],
    )


@motif(2)
def function_calls(g: Builder) -> None:
    need(g.opset >= 11)
    x = g.pick(kinds="f")
    arguments = [x, g.tensor(x.dtype, x.shape)][: g.randint(1, 2)]
    with g.nested(function=True) as scope:
        parameter = merged(g, x.shape, *arguments)
        leaky = g.unary("LeakyRelu", parameter)
        reference = {"name": "alpha", "ref_attr_name": "slope", "type": onnx.AttributeProto.FLOAT}
        scope.nodes[-1].attribute.add(**reference)
        result = compute_like(g, leaky, False)
    name = f"function{next(g.counter)}"
    imports = [helper.make_opsetid("", g.opset), helper.make_opsetid(DOMAIN, 1)]
    g.functions.append(
        helper.make_function(DOMAIN, name, [parameter.name], [result.name], scope.nodes, imports, ["slope"])
    )
    for argument in arguments:
        slope = g.choice([None, 0.5, 2.0])
        g.emit(name, [argument], [merged(g, result.shape, result)], domain=DOMAIN, slope=slope)


def container(g: Builder, operator: str, operands: list, **attributes) -> Value:
    return g.results(operator, operands, [(None, None)], **attributes)[0]


@motif(2)
def sequence(g: Builder) -> None:
    x = g.pick(kinds="fi")
    axis = any_axis(g, x)
    dim = x.shape[axis]
    if g.chance(0.5):
        items = [x, *(g.tensor(x.dtype, x.shape) for _ in range(g.randrange(3)))]
        held, shapes = container(g, "SequenceConstruct", items), [x.shape] * len(items)
    else:
        need(dim in (1, 2, 3, 4, 6))
        cut, keep = g.choice([None, 2, [1, dim - 1]]), g.randrange(2)
        sizes = (
            cut
            if isinstance(cut, list)
            else [min(cut or 1, dim - start) for start in range(0, dim, cut or 1)]
        )
        how = {"keepdims": keep} if cut is None else {}
        held = container(g, "SplitToSequence", [x, cut and g.constant(cut)], axis=g.axis(axis, x.rank), **how)
        shapes = [replaced(x.shape, axis, *[size] * bool(cut or keep)) for size in sizes]
    if g.chance(0.3):
        position = g.choice([None, 0, -1])
        item = g.tensor(x.dtype, shapes[0])
        held = container(
            g, "SequenceInsert", [held, item, None if position is None else g.constant(position)]
        )
        shapes.insert(len(shapes) if position is None else position, item.shape)
    if len(shapes) > 1 and g.chance(0.2):
        held, shapes = container(g, "SequenceErase", [held, g.constant(0)]), shapes[1:]
    index = g.randrange(-len(shapes), len(shapes))
    g.node("SequenceAt", [held, g.constant(index)], shapes[index], x.dtype)
    if g.chance(0.3):
        g.node("SequenceLength", [held], (), INT64)
    if len(set(shapes)) == 1 and g.chance(0.5):
        g.node("ConcatFromSequence", [held], (len(shapes), *shapes[0]), x.dtype, axis=0, new_axis=1)
    elif len(shapes[0]) == x.rank:
        shape = replaced(x.shape, axis, sum(shape[axis] for shape in shapes))
        g.node("ConcatFromSequence", [held], shape, x.dtype, axis=axis)


@motif()
def optional(g: Builder) -> None:
    x = g.pick(exact=True)
    held = container(g, "Optional", [x])
    g.node("OptionalHasElement", [held], (), BOOL)
    g.node("OptionalGetElement", [held], x.shape, x.dtype)


@motif()
def unwrap_what_is_no_optional(g: Builder) -> None:
    need(g.opset >= 18)
    x = g.pick(exact=True)
    if g.chance(0.6):
        wander(g, g.node("OptionalGetElement", [x], x.shape), "any", g.randrange(2))
        return
    held = container(g, "SequenceConstruct", [x, g.tensor(x.dtype, x.shape)])
    held = container(g, "Optional", [held]) if g.chance(0.3) else held
    g.node("SequenceAt", [container(g, "OptionalGetElement", [held]), g.constant(0)], x.shape, x.dtype)


@motif()
def unbind(g: Builder) -> None:
    """Into a number of pieces that may be dynamic."""
    x = g.pick(kinds="fi")
    axis, keep = any_axis(g, x), g.randrange(2)
    g.require(lambda size: size > 0, x.shape[axis])
    held = container(g, "SplitToSequence", [x], axis=g.axis(axis, x.rank), keepdims=keep)
    piece = list(replaced(x.shape, axis, *[1] * keep))
    if g.chance(0.4):
        position = g.choice([g.constant, g.runtime_number])(g.choice([0, -1]))
        g.node("SequenceAt", [held, position], piece, x.dtype)
        return
    target, is_stacked = g.near(axis, 0), g.near(1 - keep, 1)
    if is_stacked:
        piece.insert(target, 1)
    shape = replaced(piece, target, piece[target] * x.shape[axis])
    g.node("ConcatFromSequence", [held], shape, x.dtype, axis=g.axis(target, len(shape)), new_axis=is_stacked)
