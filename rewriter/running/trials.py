"""Finds inputs on which a model runs, at several sizes."""

from __future__ import annotations

import itertools
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..dims import Knowledge, symbol
from ..engine import Settings
from ..engine.run import collector_paused, track
from ..graph.bundle import Bundle
from ..graph.reader import read_model
from ..tracker.assumptions import assumed_knowledge
from .advice import what_to_supply
from .axes import Axes
from .feeds import sizes_in
from .likely import cache_at, with_likely_equalities
from .roles import Caution, Roles
from .runtime import Feed, Outputs, RunError, Runner, TooSlowError
from .sizes import nearest_sizes, size_at, with_equal

MAX_INPUT_ELEMENTS = 1 << 24
MAX_DEAD_ENDS = 2  # choosing one dim at a time seldom meets an equation of products, and is slow to fail
MAX_WASTED_SECONDS = 3  # of this thread's time in failed attempts, after which no larger sizes are tried
MAX_NAMES_APART = 4
Rung = Sequence[int]  # sizes for the dims other than the batch
# To fall back on: strides and windows need larger inputs, and dims that have no names may have to be equal.
_LARGER = ((32, 48, 64), (48, 64), (64, 96), (32,), (224,), (1024,))
_SMALL = (5, 3, 7, 4, 6)
_ROOMY = (12, 8, 20, 16)  # times 8 for an image, so that strides leave more than one pixel


class Plan(NamedTuple):
    """The search for one trial. Each source of knowledge is tried at each rung."""

    batch: int
    ladder: Sequence[Rung]
    sources: Sequence[Knowledge]
    groups: Mapping[str, str]  # by label: the axes of one group get one wish
    caution: Caution = Caution.NONE


class Trial(NamedTuple):
    sizes: dict[str, int]
    feed: Feed
    outputs: Outputs


class TrialFinder:
    """`settings` has what the caller says about the model's dims. Raises OptionError."""

    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        with collector_paused():
            self.model = read_model(bundle, freeze_defaults=True)
            assumed = assumed_knowledge(self.model, settings.dims, settings.assume)
            track(self.model, settings)
        graph = self.model.graph
        self._axes = axes = Axes(bundle.proto.graph)
        self._batch_dims = [s[0] for s in axes.shapes.values() if len(s) > 1 and isinstance(s[0], str)]
        self._roles = Roles(graph, axes.inputs)
        self._assumed, self._likely = axes.tied(assumed), with_likely_equalities(graph, axes.shapes)
        free = {label for label in axes.names if size_at(self._likely, symbol(label), {}) is None}
        planes = (shape[2:] for shape in axes.shapes.values() if len(shape) == 4)
        self._image_dims = {str(dim) for plane in planes if free.issuperset(plane) for dim in plane}
        self._sources = [axes.tied(self._likely), self._likely, axes.tied(graph.knowledge), self._assumed]
        self._random = np.random.default_rng(0)
        self._dead_ends: Counter[Knowledge] = Counter()
        self._wasted_seconds = 0.0
        self._failure = ""  # why the first attempt was of no use

    def trials(self, runner: Runner, given: Feed) -> list[Trial]:
        """At several sizes, unless `given` has values for all inputs. Raises RunError if there is none."""
        return list(self._search(runner, given, self._plans(given)))

    def typical_trial(self, runner: Runner, given: Feed) -> Trial:
        """One item of a size that people serve, where nothing else is known. Raises RunError."""
        ladder = [(224,) if self._image_dims else (128,), *_LARGER, _ROOMY, _SMALL, (1,)]
        plan = Plan(1, ladder, self._sources, self._axes.names, Caution.POSITIVE_SETTINGS)
        return next(self._search(runner, given, [plan]))

    def gaps(self, trials: Sequence[Trial]) -> list[str]:
        """What these trials do not cover."""
        axes, notes = self._axes, []
        if unvaried := [
            f"{name}={size}"
            for name, size in trials[0].sizes.items()
            if all(trial.sizes.get(name) == size for trial in trials)
            and size_at(self._assumed, symbol(name), {}) is None
        ]:
            notes.append(f"Checked at one size only: {', '.join(unvaried)}.")
        apart = {axes.names[key] for trial in trials for key in trial.sizes if key not in axes.labels}
        if together := [name for name in self._separable() if name not in apart]:
            notes.append(f"Not checked with unequal axes of one name: {', '.join(together)}.")
        return notes

    def _separable(self) -> dict[str, dict[str, str]]:
        """The names whose axes need not be equal, each with its groups."""
        groups = {name: self._axes.groups(self._likely, name) for name in self._axes.labels}
        return {name: own for name, own in groups.items() if len(set(own.values())) > 1}

    def _plans(self, given: Feed) -> Iterator[Plan]:
        names, sources = self._axes.names, self._sources
        step = prompt = sources
        roomy = (_ROOMY, (64, 32, 96), (48, 96), *_LARGER, (3,))
        if cache := next(filter(None, map(cache_at, self.model.graph.walk())), None):
            # Its kernel takes a batch only for one new token, or with an empty cache.
            step = [*filter(None, [with_equal(sources[0], cache.new, 1)]), *sources]
            prompt = [*filter(None, [with_equal(sources[0], cache.past, 0)]), *sources]
            yield Plan(1, [_SMALL], sources, names)
        yield Plan(2, (_SMALL, *_LARGER, (2,)), step, names, Caution.POSITIVE_SETTINGS)
        yield Plan(1, ((1,), *_LARGER), sources, names)
        yield Plan(3, roomy, prompt, names)
        for name, groups in list(self._separable().items())[:MAX_NAMES_APART]:
            yield Plan(2, (_SMALL, *_LARGER[:3]), [self._axes.tied(self._likely, but=name)], names | groups)
        # Once more without the tracker, which would avoid the very sizes that show its mistakes.
        # A cache is spared that, since its kernel may run on lengths that disagree.
        blind = Plan(2, [(3, 9, 4, 7, 5)], [self._assumed], names, Caution.POSITIVE_SETTINGS)
        fixed = sizes_in(given, self._axes.inputs)
        wish = self._wish(blind, blind.batch, blind.ladder[0]) | fixed
        if not cache and nearest_sizes(self._assumed, wish, fixed) != nearest_sizes(sources[0], wish, fixed):
            yield blind

    def _search(self, runner: Runner, given: Feed, plans: Iterable[Plan]) -> Iterator[Trial]:
        self._dead_ends.clear()
        self._failure, fixed = "", sizes_in(given, self._axes.inputs)
        is_complete = self._axes.inputs.keys() <= given.keys()
        if is_complete:
            found: Iterable[Trial | None] = [self._attempt(runner, fixed, given)]
        else:
            found = (self._first_to_run(runner, plan, given, fixed) for plan in plans)
        has_found = False
        for trial in filter(None, found):
            has_found = True
            yield trial
        if not has_found:
            failure = (self._failure or "no sizes fit what is known about the dims")[:300].rstrip(". ")
            missing = [name for name in self._axes.inputs if name not in given]
            raise RunError(f"{failure}. {what_to_supply(self.model.graph, self._failure, missing)}".strip())

    def _first_to_run(self, runner: Runner, plan: Plan, given: Feed, fixed: dict[str, int]) -> Trial | None:
        for sizes, caution in (
            (s, c) for s in self._choices(plan, fixed) for c in Caution if c >= plan.caution
        ):
            start = time.thread_time()
            if trial := self._attempt(
                runner, sizes, {**self._roles.feed(sizes, caution, self._random), **given}
            ):
                return trial
            self._wasted_seconds += time.thread_time() - start
        return None

    def _choices(self, plan: Plan, fixed: dict[str, int]) -> Iterator[dict[str, int]]:
        seen = []
        batches = dict.fromkeys([plan.batch, 1])
        for knowledge, rung, batch in itertools.product(dict.fromkeys(plan.sources), plan.ladder, batches):
            if knowledge is not self._assumed and self._dead_ends[knowledge] >= MAX_DEAD_ENDS:
                continue
            if self._wasted_seconds > MAX_WASTED_SECONDS and rung is not plan.ladder[0]:
                continue
            if (sizes := nearest_sizes(knowledge, self._wish(plan, batch, rung) | fixed, fixed)) is None:
                self._dead_ends[knowledge] += 1
            elif not self._is_affordable(sizes):
                self._failure = self._failure or f"an input would have over {MAX_INPUT_ELEMENTS:,} elements"
            elif sizes not in seen:
                seen.append(sizes)
                yield sizes

    def _wish(self, plan: Plan, batch: int, rung: Rung) -> dict[str, int]:
        groups, sizes = plan.groups, itertools.cycle(rung)
        batch_groups = [groups[label] for label in self._batch_dims[: None if len(rung) == 1 else 1]]
        in_order = dict.fromkeys(groups[label] for labels in self._axes.labels.values() for label in labels)
        wishes = {group: batch if group in batch_groups else next(sizes) for group in in_order}
        if rung is _ROOMY:
            wishes |= {groups[label]: wishes[groups[label]] * 8 for label in self._image_dims}
        # Counted from each dim's minimum, or all wishes below it would come to one size.
        bounds = self.model.graph.knowledge.bounds
        return {
            label: wishes[group] + max(int(bounds(symbol(label))[0]) - 1, 0)
            for label, group in groups.items()
        }

    def _is_affordable(self, sizes: Mapping[str, int]) -> bool:
        dynamic = (
            [sizes[dim] for dim in shape if isinstance(dim, str)] for shape in self._axes.shapes.values()
        )
        return all(math.prod(shape) <= MAX_INPUT_ELEMENTS for shape in dynamic)

    def _attempt(self, runner: Runner, sizes: Mapping[str, int], feed: Feed) -> Trial | None:
        try:
            outputs = runner.run(feed)
        except TooSlowError:  # more attempts would take as long
            raise
        except RunError as error:
            self._failure = self._failure or str(error)
            return None
        if all(map(_says_nothing, outputs.values())):
            self._failure = self._failure or "its outputs are empty or all NaN"
            return None
        return Trial(self._axes.by_name(sizes), feed, outputs)


def _says_nothing(output: Any) -> bool:
    if not isinstance(output, np.ndarray):
        return False
    return bool(np.isnan(output).all()) if output.dtype.kind == "f" else not output.size
