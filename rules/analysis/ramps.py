"""Recognising integer tensors whose elements rise evenly along each axis, as indices made of Ranges do."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rewriter import VIEWS, Declined, Node, Size, Value, minimum, need, product

from .cuts import axis_of, cuts_of, integers_of, taken
from .repeats import SIGNED_TYPES, only_number

_MAX_DEPTH = 10
_MAX_READ = 1 << 16  # elements of a constant


class Ramp(NamedTuple):
    """The element at `index` is `start + sum(steps * index)`. The step of a unit axis is 0."""

    start: Size
    steps: tuple[int, ...]

    @property
    def axes(self) -> list[int]:
        """The axes along which it rises or falls."""
        return [axis for axis, step in enumerate(self.steps) if step]


def ramp_of(value: Value, depth: int = _MAX_DEPTH) -> Ramp:
    """Declines if the value is not known to be a ramp."""
    need(value.dtype in SIGNED_TYPES, "a ramp is int32 or int64")
    if (number := only_number(value)) is not None:
        return Ramp(int(number), (0,) * value.rank)
    if value.is_constant:
        need(product(value.shape) <= _MAX_READ, "the constant is too large to read")
        return ramp_of_array(value.array)
    if value.facts.contents is not None and value.facts.size == 1:
        return Ramp(value.contents[0], (0,) * value.rank)
    if depth == 0 or value.op not in _READERS:
        raise Declined("a value is not known to rise evenly", value)
    start, steps = _READERS[value.op](value.producer, lambda operand: ramp_of(operand, depth - 1))
    return Ramp(start, tuple(0 if size == 1 else step for step, size in zip(steps, value.shape)))


def ramp_of_array(array: np.ndarray) -> Ramp:
    """Declines if the array is not a ramp."""
    need(array.size, "the constant is empty")
    start = int(array.flat[0])
    steps = [
        int(array.take(1, axis).flat[0]) - start if size > 1 else 0 for axis, size in enumerate(array.shape)
    ]
    need(max(map(abs, [start, *steps])) < 2**31, "the numbers are too large for indices")
    even = start + np.tensordot(steps, np.indices(array.shape), 1) if steps else start
    need((array == even).all(), "the constant does not rise evenly")
    return Ramp(start, tuple(steps))


_Reader = Callable[[Value], Ramp]


def _range(node: Node, read: _Reader) -> Ramp:
    return Ramp(node.inputs[0].contents[0], integers_of(node.inputs[2]))


def _view(node: Node, read: _Reader) -> Ramp:
    x, shape = node.inputs[0], node.out.shape
    need([size for size in x.shape if size != 1] == [size for size in shape if size != 1], "it regroups axes")
    start, steps = read(x)
    long_steps = (step for step, size in zip(steps, x.shape) if size != 1)
    return Ramp(start, tuple(0 if size == 1 else next(long_steps) for size in shape))


def _broadcast(x: Value, out: Value, read: _Reader) -> Ramp:
    start, steps = read(x)
    added = out.rank - x.rank
    stays = all(not step or old == new for step, old, new in zip(steps, x.shape, out.shape[added:]))
    need(stays, "a dim may be 1 and be repeated")
    return Ramp(start, (0,) * added + steps)


def _expand(node: Node, read: _Reader) -> Ramp:
    return _broadcast(node.inputs[0], node.out, read)


def _sum(node: Node, read: _Reader) -> Ramp:
    a, b = (_broadcast(x, node.out, read) for x in node.inputs)
    sign = 1 if node.op == "Add" else -1
    return Ramp(a.start + sign * b.start, tuple(p + sign * q for p, q in zip(a.steps, b.steps)))


def _slice(node: Node, read: _Reader) -> Ramp:
    x = node.inputs[0]
    ramp = read(x)
    start, steps = ramp.start, list(ramp.steps)
    for axis, cut in cuts_of(node).items():
        # A start that has to be clamped leaves no element that could tell.
        first = cut.start if cut.step > 0 and cut.start >= 0 else taken(x.shape[axis], cut)[0]
        start += steps[axis] * first
        steps[axis] *= cut.step
    return Ramp(start, tuple(steps))


def _concat(node: Node, read: _Reader) -> Ramp:
    axis, ramps = axis_of(node), [read(part) for part in node.inputs]
    lengths = [part.shape[axis] for part in node.inputs]
    longer = [ramp for ramp, length in zip(ramps, lengths) if length != 1]
    need(longer, "no part gives the step")
    steps = longer[0].steps
    offset: Size = 0
    for ramp, length in zip(ramps, lengths):
        expected = (*steps[:axis], 0 if length == 1 else steps[axis], *steps[axis + 1 :])
        # `x[:1]` is empty only if `x` is, so ahead of `x` it has one element wherever that matters.
        place = 1 if offset == minimum(1, length) else offset
        need(ramp == (ramps[0].start + place * steps[axis], expected), "a part does not continue the last")
        offset += length
    return Ramp(ramps[0].start, steps)


_READERS: dict[str | None, Callable[[Node, _Reader], Ramp]] = {
    **dict.fromkeys(VIEWS, _view),
    "Add": _sum,
    "Concat": _concat,
    "Expand": _expand,
    "Range": _range,
    "Slice": _slice,
    "Sub": _sum,
}
