"""TensorFlow spells a dilated convolution as a plain one on an image whose phases have moved into the batch."""

from __future__ import annotations

from itertools import permutations
from typing import Any

from rewriter import (
    Declined,
    Ints,
    Node,
    Phase,
    Size,
    Unshared,
    Value,
    need,
    op,
    product,
    reshape,
    rule,
    static,
)

from ..analysis.cuts import LAYOUTS
from ..analysis.formulas import sole_user
from ..analysis.index_maps import Factor, IndexMap, index_map, joined

SHUFFLES = LAYOUTS | {"SpaceToDepth", "DepthToSpace"}
FAR = 2**31 - 1  # an end that means the whole axis
MAX_SHUFFLES = 3  # on either side: any run of views and Transposes has become as short


@rule("Conv(x := (Transpose | View)(*_), *weights, **attributes)", group="convolutions", phase=Phase.FUSE)
def dilate_conv(x: Unshared, weights: list[Value], attributes: Any, out: Value) -> dict[Value, Value]:
    """A Conv between space to batch and batch to space is a dilated Conv."""
    need(x.op != "Transpose" or x.producer.inputs[0].op in SHUFFLES, "no axis is split")
    need(max(attributes.get("strides", [1])) == 1, "it has strides")
    need(attributes["auto_pad"] in ("NOTSET", "VALID"), "it computes its own padding")
    ahead, behind = _shuffles_ahead(x), _shuffles_behind(out)
    need(behind, "the result is not put together again")
    source = ahead[0].inputs[0]
    split = index_map(_replayed(ahead, source))
    axes = split.axes() or []
    need(split.source is source and axes, "the shuffle cannot be followed")
    batch, channels, *space = axes
    phases = [_phase_of(axis, batch, axes) for axis in space]
    steps = [static(product(factor.size for factor in phase)) for phase in phases]
    sizes = [size * step for size, step in zip(x.shape[2:], steps)]
    need(max(steps) > 1, "no phase is in the batch")
    need(all(step == 1 or size in source.shape for size, step in zip(sizes, steps)), "no axis is split")
    items = [factor for factor in batch if [factor] not in phases]
    order = [*items, *channels, *(factor for axis, phase in zip(space, phases) for factor in axis + phase)]
    image = IndexMap(source, joined(order), (product(item.size for item in items), x.shape[1], *sizes))
    dilations = [own * step for own, step in zip(attributes.get("dilations") or [1] * len(steps), steps)]
    pads = [pad * step for pad, step in zip(attributes.get("pads", ()), steps * 2)]
    y = op.Conv(image.build(), *weights, **{**attributes, "dilations": dilations, "pads": pads or None})
    result = index_map(_replayed(behind, _split_again(y, batch, items, phases, out)))
    need(result.source is y, "the shuffle cannot be followed")
    need(image.cost + result.cost < len(ahead) + len(behind), "it would take as many nodes")
    return {behind[-1].out: result.build()}


@rule("Slice(x, starts, ends := (Concat | Add)(*_), axes, steps)", group="convolutions", phase=Phase.FUSE)
def settle_crop_amounts(x: Value, starts: Value, ends: Value, axes: Ints, steps: Ints | None) -> Value:
    """Batch to space crops n up to `-n if n else far`, which is the axis' length less n."""
    need(ends.facts.contents is None or None in ends.facts.contents, "the ends are known")
    parts = ends.producer.inputs if ends.op == "Concat" else [ends]
    need(set(steps or [1]) == {1} and len(parts) == len(axes), "it is no crop")
    amounts = [_cropped(end) for end in parts]
    need(all(0 <= n <= x.shape[axis] for n, axis in zip(amounts, axes)), "it may crop more than there is")
    return op.Slice(x, starts, [x.shape[axis] - n for n, axis in zip(amounts, axes)], axes)


def _cropped(end: Value) -> Size:
    """The n in `n * -Cast(Not(n == 0)) + far * Cast(n == 0)`."""
    for scaled, far in permutations(_operands(end, "Add")):
        for n, minus in permutations(_operands(scaled, "Mul")):
            for limit, flag in permutations(_operands(far, "Mul")):
                if minus.op == "Neg" and flag.op == "Cast" and (limit.scalar or 0) >= FAR:
                    (is_zero,) = _operands(flag, "Cast")
                    (is_set,) = _operands(minus.producer.inputs[0], "Cast")
                    need(_operands(is_set, "Not") == [is_zero], "an end is no crop")
                    sides = {side.contents for side in _operands(is_zero, "Equal")}
                    need(sides == {n.contents, (0,)} and end.shape == (1,), "an end is no crop")
                    return n.contents[0]
    raise Declined("an end is no crop")


def _operands(value: Value, key: str) -> list[Value]:
    need(value.op == key, "an end is no crop")
    return value.producer.inputs


def _shuffles_ahead(x: Value) -> list[Node]:
    nodes: list[Node] = []
    while len(nodes) < MAX_SHUFFLES and x.op in SHUFFLES and not x.is_shared:
        nodes.insert(0, x.producer)
        x = x.producer.inputs[0]
    return nodes


def _shuffles_behind(x: Value) -> list[Node]:
    nodes: list[Node] = []
    while len(nodes) < MAX_SHUFFLES and (user := sole_user(x, *SHUFFLES)) and user.graph is x.producer.graph:
        nodes.append(user)
        x = user.out
    return nodes


def _replayed(nodes: list[Node], x: Value) -> Value:
    """What the nodes make of x, in views and Transposes alone."""
    for node in nodes:
        if node.op in LAYOUTS:
            x = op.like(node, x, *node.inputs[1:])
            continue
        block = node.attrs["blocksize"]
        if node.op == "SpaceToDepth":
            shape = (*x.shape[:2], node.out.shape[2], block, node.out.shape[3], block)
            perm = [0, 3, 5, 1, 2, 4]
        elif node.attrs.get("mode") == "CRD":
            shape, perm = (*node.out.shape[:2], block, block, *x.shape[2:]), [0, 1, 4, 2, 5, 3]
        else:
            shape, perm = (x.shape[0], block, block, node.out.shape[1], *x.shape[2:]), [0, 3, 4, 1, 5, 2]
        x = reshape(op.Transpose(reshape(x, shape), perm=perm), node.out.shape)
    return x


def _phase_of(axis: list[Factor], batch: list[Factor], axes: list[list[Factor]]) -> list[Factor]:
    """The factor that follows a spatial axis in the source, if it is in the batch."""
    stored = sorted((factor for each in axes for factor in each), key=lambda factor: factor.place or ())
    following = stored[stored.index(axis[-1]) + 1 :][:1] if axis else []
    return [factor for factor in following if factor in batch]


def _split_again(
    y: Value, batch: list[Factor], items: list[Factor], phases: list[list[Factor]], like: Value
) -> Value:
    """The dilated Conv's result with its phases in the batch, as the plain Conv gave it."""
    parts = [*items, Factor(like.shape[1], None)]
    for size, phase in zip(like.shape[2:], phases):
        parts += [Factor(size, None), *phase]
    perm = [*map(parts.index, batch), *(axis for axis, part in enumerate(parts) if part.place is None)]
    return reshape(op.Transpose(reshape(y, [part.size for part in parts]), perm=perm), like.shape)
