"""Finds inputs on which a model runs, at several sizes."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..dims import Dim, Kind, Knowledge, symbol
from ..graph.model import Model
from .feeds import declared_shape, dynamic_dims, required_inputs, sizes_in
from .roles import Caution, Roles, is_mask
from .runtime import Feed, Outputs, RunError, Runner, TooSlowError
from .sizes import nearest_sizes, with_equal

MAX_INPUT_ELEMENTS = 1 << 24
MAX_DEAD_ENDS = 2  # choosing one dim at a time seldom meets an equation of products, and is slow to fail
# A plan is the batch size and the sizes for the other dims, with those to fall back on: strides and windows
# need larger inputs, and dims that have no names may have to be equal.
_LARGER = ((32, 48, 64), (48, 64), (64, 96), (32,), (224,), (1024,))
_ROOMY = (12, 8, 20, 16)  # times 8 for an image, so that strides leave more than one pixel
_PLANS = (
    (2, ((5, 3, 7, 4, 6), *_LARGER, (2,))),
    (1, ((1,), *_LARGER)),
    (3, (_ROOMY, (64, 32, 96), (48, 96), *_LARGER, (3,))),
)


class Trial(NamedTuple):
    sizes: dict[str, int]
    feed: Feed
    outputs: Outputs


class TrialFinder:
    """`model` is tracked, and `assumed` holds only what the caller said about its dims."""

    def __init__(self, model: Model, assumed: Knowledge, runner: Runner) -> None:
        self._inputs = required_inputs(model.bundle.proto.graph)
        self._names = dynamic_dims(self._inputs)
        self._shapes = {name: declared_shape(name, declared) for name, declared in self._inputs.items()}
        self._batch_dims = [s[0] for s in self._shapes.values() if len(s) > 1 and isinstance(s[0], str)]
        planes = (shape[2:] for shape in self._shapes.values() if len(shape) == 4)
        self._image_dims = {str(dim) for plane in planes if set(plane) <= set(self._names) for dim in plane}
        self._roles = Roles(model.graph, self._inputs)
        self._assumed, self._derived = assumed, model.graph.knowledge
        self._likely = _with_likely_equalities(model, self._shapes)
        self._dead_ends: Counter[Knowledge] = Counter()
        self._runner = runner
        self._random = np.random.default_rng(0)
        self.failure = "no sizes fit what is known about the dims"  # why the first attempt was of no use
        self._has_failed = False

    def trials(self, given: Feed) -> list[Trial]:
        """`given` has values for some or all inputs."""
        fixed = sizes_in(given, self._inputs)
        if self._inputs.keys() <= given.keys():
            return list(filter(None, [self._attempt(fixed, given)]))
        trials = []
        for index, (batch, ladder) in enumerate(_PLANS):
            wishes = [
                self._wishes(size, rung) | fixed for size in dict.fromkeys([batch, 1]) for rung in ladder
            ]
            choices = self._choices(wishes, [self._likely, self._derived, self._assumed], fixed)
            trials.append(self._first_to_run(choices, given, Caution(index == 0)))
        # Once more without the tracker, which would avoid the very sizes that show its mistakes.
        wish = self._wishes(2, (3, 9, 4, 7, 5)) | fixed
        sizes = nearest_sizes(self._assumed, wish, fixed)
        if sizes and sizes not in self._choices([wish], [self._likely], fixed):
            trials.append(self._first_to_run(iter([sizes]), given, Caution.POSITIVE_SETTINGS))
        return list(filter(None, trials))

    def _wishes(self, batch: int, others: Sequence[int]) -> dict[str, int]:
        sizes = itertools.cycle(others)
        batch_dims = self._batch_dims if len(others) == 1 else self._batch_dims[:1]
        wishes = {name: batch if name in batch_dims else next(sizes) for name in self._names}
        wishes |= {name: wishes[name] * 8 for name in self._image_dims if others is _ROOMY}
        # Counted from each dim's minimum, or all wishes below it would come to one size.
        return {
            name: size + max(int(self._derived.bounds(symbol(name))[0]) - 1, 0)
            for name, size in wishes.items()
        }

    def _choices(
        self, wishes: list[dict[str, int]], sources: list[Knowledge], fixed: Mapping[str, int]
    ) -> Iterator[dict[str, int]]:
        seen = []
        for knowledge, wish in itertools.product(dict.fromkeys(sources), wishes):
            if knowledge is not self._assumed and self._dead_ends[knowledge] >= MAX_DEAD_ENDS:
                continue
            if (sizes := nearest_sizes(knowledge, wish, fixed)) is None:
                self._dead_ends[knowledge] += 1
            elif sizes not in seen and self._is_affordable(sizes):
                seen.append(sizes)
                yield sizes

    def _is_affordable(self, sizes: Mapping[str, int]) -> bool:
        dynamic = ([sizes[dim] for dim in shape if isinstance(dim, str)] for shape in self._shapes.values())
        return all(math.prod(shape) <= MAX_INPUT_ELEMENTS for shape in dynamic)

    def _first_to_run(self, choices: Iterator[dict[str, int]], given: Feed, least: Caution) -> Trial | None:
        for sizes, caution in ((sizes, c) for sizes in choices for c in Caution if c >= least):
            if trial := self._attempt(sizes, {**self._roles.feed(sizes, caution, self._random), **given}):
                return trial
        return None

    def _attempt(self, sizes: dict[str, int], feed: Feed) -> Trial | None:
        try:
            outputs = self._runner.run(feed)
        except TooSlowError:  # more attempts would take as long
            raise
        except RunError as error:
            failure = str(error)
        else:
            if not all(map(_says_nothing, outputs.values())):
                return Trial(sizes, feed, outputs)
            failure = "its outputs are empty or all NaN"
        if not self._has_failed:
            self.failure, self._has_failed = failure, True
        return None


def _says_nothing(output: Any) -> bool:
    if not isinstance(output, np.ndarray):
        return False
    return bool(np.isnan(output).all()) if output.dtype.kind == "f" else not output.size


def _with_likely_equalities(model: Model, shapes: Mapping[str, list[int | str]]) -> Knowledge:
    """Adds what is likely but not proven: a mask covers past and present, and broadcast dims agree."""
    facts = (value.facts for node in model.graph.nodes for value in node.outputs)
    dims = dict.fromkeys(size for known in facts for size in known.shape or () if isinstance(size, Dim))
    sums = [dim for dim in dims if not dim.is_inner and not dim.constant and len(dim.terms) == 2]
    sums = [dim for dim in sums if dim == sum(dim.symbols)]
    mask_widths = [shape[-1] for name, shape in shapes.items() if is_mask(name) and shape]
    others = {dim for name, shape in shapes.items() if not is_mask(name) for dim in shape}
    pairs: list[Sequence[Dim | int]] = [
        (symbol(width), total)
        for width in mask_widths
        for total in sums[:1]
        if isinstance(width, str) and width not in others
    ]
    pairs += [pair for dim in dims if dim.kind is Kind.BROADCAST for pair in itertools.pairwise(dim.args)]
    knowledge = model.graph.knowledge
    for a, b in pairs[:32]:
        knowledge = with_equal(knowledge, a, b) or knowledge
    return knowledge
