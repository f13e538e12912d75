"""What a run of Reshapes, Transposes and Expands does to indices, whichever way it is spelled.

Reading the result in order is a nest of loops. Each loop is a `Factor`: it runs over a part of the source's
elements, or repeats them.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rewriter import VIEWS, Size, Value, divide_exactly, need, op, product, reshape

from .cuts import order_of

MAX_RUN = 8
Shape = tuple[Size, ...]
Step = tuple[str | None, Shape, tuple[int, ...]]  # the operator, its result's shape, and a permutation
_memoized = functools.lru_cache(maxsize=1024)  # every layer of a network asks the same


class Factor(NamedTuple):
    size: Size
    place: tuple[int, ...] | None  # sorts the factors as the source has them; None for a repetition


class IndexMap(NamedTuple):
    source: Value
    factors: list[Factor]  # in the order of the result, without those of size 1
    shape: tuple[Size, ...]

    def axes(self) -> list[list[Factor]] | None:
        """The factors of each axis of the result."""
        return regroup(self.factors, self.shape)

    @property
    def keeps_order(self) -> bool:
        return len(self.factors) < 2

    @property
    def cost(self) -> int:
        """How many nodes `build` makes."""
        if self.keeps_order:
            return int(self.source.shape != self.shape)
        before, perm = _transposition(self.source.shape, tuple(self.factors), self.shape)
        return 1 + (before != self.source.shape) + (tuple(before[axis] for axis in perm) != self.shape)

    def build(self) -> Value:
        """The result, by at most a Reshape, a Transpose and a Reshape. There must be no repetition."""
        if self.keeps_order:
            return reshape(self.source, self.shape)
        before, perm = _transposition(self.source.shape, tuple(self.factors), self.shape)
        return reshape(op.Transpose(reshape(self.source, before), perm=perm), self.shape)


@_memoized
def _transposition(source: Shape, factors: tuple[Factor, ...], shape: Shape) -> tuple[Shape, list[int]]:
    """The shape to transpose and the permutation, chosen so that a Reshape on either side is spared."""
    by_source = _one_each(regroup(sorted(factors, key=_place), source))
    stored = sorted(by_source or _one_each(regroup(factors, shape)) or factors, key=_place)
    read = [piece for factor in factors for piece in stored if _is_part(piece, factor)]
    before = source if by_source else _with_units(stored, shape)
    after = _with_units(read, shape if len(shape) == len(before) else before)
    axes = [axis for axis, size in enumerate(before) if size != 1]
    filled = (axes[stored.index(piece)] for piece in read)
    units = (axis for axis, size in enumerate(before) if size == 1)
    return before, [next(units if size == 1 else filled) for size in after]


def _one_each(axes: list[list[Factor]] | None) -> list[Factor]:
    """The factors, if no axis has several."""
    return [axis[0] for axis in axes if axis] if axes and all(len(axis) < 2 for axis in axes) else []


def _place(factor: Factor) -> tuple[int, ...]:
    return factor.place or ()


def _is_part(piece: Factor, factor: Factor) -> bool:
    return _place(piece)[: len(_place(factor))] == factor.place


def _with_units(pieces: Sequence[Factor], pattern: Sequence[Size]) -> tuple[Size, ...]:
    """The pieces' sizes, with unit axes where `pattern` has them if it has as many other axes."""
    sizes = [piece.size for piece in pieces]
    if len(sizes) != sum(size != 1 for size in pattern):
        return tuple(sizes)
    return tuple(1 if size == 1 else sizes.pop(0) for size in pattern)


def regroup(factors: Sequence[Factor], shape: Sequence[Size]) -> list[list[Factor]] | None:
    """Deal the factors out to the axes, splitting them where needed. None if an axis ends at no clean boundary."""
    pending, axes = list(reversed(factors)), []
    for missing in shape:
        axis = []
        while missing != 1:
            if not pending or missing == 0:
                return None
            size, place = factor = pending.pop()
            if (rest := divide_exactly(missing, size)) is not None:
                axis.append(factor)
                missing = rest
            elif (rest := divide_exactly(size, missing)) is not None:
                axis.append(Factor(missing, place and (*place, 0)))
                pending.append(Factor(rest, place and (*place, 1)))
                missing = 1
            else:
                return None
        axes.append(axis)
    return None if pending else axes


def joined(factors: Sequence[Factor]) -> list[Factor]:
    """The same loops, with neighbours that the source has side by side made one."""
    ranks = {place: rank for rank, place in enumerate(sorted(f.place for f in factors if f.place))}
    result: list[Factor] = []
    previous = -2
    for size, place in factors:
        rank = ranks[place] if place else -3
        if rank == previous + 1 or rank == previous == -3:
            result[-1] = Factor(result[-1].size * size, result[-1].place)
        else:
            result.append(Factor(size, place and (rank,)))
        previous = rank
    return result


def index_maps(result: Value, through_repeats: bool = False) -> Iterator[tuple[IndexMap, list[Value]]]:
    """The map from each value of the run that ends in `result`, farthest first, and the values after that one."""
    kinds = VIEWS | ({"Transpose", "Expand", "Tile"} if through_repeats else {"Transpose"})
    run = [result]
    while (
        len(run) <= MAX_RUN
        and (node := run[0].node)
        and node.op in kinds
        and node.inputs[0].facts.shape is not None
    ):
        run.insert(0, node.inputs[0])
    steps = _steps(run[1:])
    for start in range(len(steps)):
        if (factors := _followed(run[start].shape, steps[start:])) is not None:
            yield IndexMap(run[start], factors, result.shape), run[start + 1 :]


def index_map(result: Value, through_repeats: bool = False) -> IndexMap:
    """The map from as far back as it can be followed, which may be `result` itself."""
    need(0 not in result.shape, "a tensor is empty")
    farthest = next(index_maps(result, through_repeats), None)
    return farthest[0] if farthest else IndexMap(result, _followed(result.shape, ()) or [], result.shape)


def _steps(run: Sequence[Value]) -> tuple[Step, ...]:
    return tuple((x.op, x.shape, tuple(order_of(x.producer)) if x.op == "Transpose" else ()) for x in run)


@_memoized
def _followed(source: Shape, steps: tuple[Step, ...]) -> list[Factor] | None:
    count = product(source)
    factors = [] if count == 1 else [Factor(count, (0,))]
    before = source
    for kind, shape, perm in steps:
        padded, before = (1,) * (len(shape) - len(before)) + before, shape
        if kind in VIEWS:
            continue
        if (axes := regroup(factors, padded)) is None:
            return None
        if kind == "Transpose":
            axes = [axes[axis] for axis in perm]
        for axis, old, new in zip(axes, padded, shape) if kind != "Transpose" else ():
            if (times := divide_exactly(new, old)) is None or times == 0:
                return None
            axis[:0] = [Factor(times, None)] * (times != 1)
        factors = joined([factor for axis in axes for factor in axis])
    return None if count == 0 else factors


def broadcast_across_view(x: Value, before: Sequence[Size], after: Sequence[Size]) -> Value:
    """What stands to the shape `after` as `x` does, by broadcasting, to the shape `before`."""
    padded = (1,) * (len(before) - x.rank) + x.shape
    tail: list[Size] = []  # the view leaves these axes alone
    while before and after and before[-1] == after[-1]:
        tail, padded, before, after = [padded[-1], *tail], padded[:-1], before[:-1], after[:-1]
    need(all(size in (1, whole) for size, whole in zip(padded, before)), "a dim may or may not be broadcast")
    factors = [
        Factor(whole, (axis,) if size != 1 else None)
        for axis, (size, whole) in enumerate(zip(padded, before))
    ]
    axes = regroup([factor for factor in factors if factor.size != 1], after)
    need(axes is not None, "the view cuts across an operand's axes")
    sizes, repeats = [], []
    for axis in axes or ():
        kept = [factor for factor in axis if factor.place]
        need(axis[len(axis) - len(kept) :] == kept, "an operand would have to be interleaved")
        sizes.append(product(factor.size for factor in kept))
        repeats.append(product(factor.size for factor in axis if not factor.place) if kept else 1)
    sizes, repeats = sizes + tail, repeats + [1] * len(tail)
    if any(count != 1 for count in repeats):
        return op.Tile(reshape(x, sizes), repeats)
    while len(sizes) > x.rank and sizes[0] == 1:
        del sizes[0]
    return reshape(x, sizes)
