"""What a caller chooses for one run."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..graph.nodes import Declined, Node
from ..patterns.rule import Rule
from ..targets import PORTABLE, Target
from ..tracker import Tracker
from ..tracker.registry import Inference
from .editor import Editor
from .folding import DEFAULT_FOLD_LIMIT


class Rewrite(NamedTuple):
    """What a rule has just done."""

    result: Any  # as its function returned it
    new_nodes: list[Node]


# Told of each node ahead of the rules, of each refusal by a rule's function or by `commit`, and of each rewrite.
Watcher = Callable[[Node, Rule | None, Declined | Rewrite | None], None]


@dataclass
class Settings:
    custom: Sequence[Rule] = ()
    built_in: Sequence[Rule] = ()
    target: Target = PORTABLE
    narrow: Callable[[Tracker, Editor], None] | None = None  # sets the precision, ahead of lowering
    takes_preferences: bool = False  # in the last pass, chosen lowerings also apply to nodes that would run
    skipped_steps: Collection[str] = ()
    inferences: Mapping[str, Inference] = field(default_factory=dict)  # that plugins brought
    pure: Collection[str] = ()  # operators that plugins declared to be deterministic
    dims: Mapping[str, int] = field(default_factory=dict)
    assume: Sequence[str] = ()
    freeze_defaults: bool = False
    fold_limit: int = DEFAULT_FOLD_LIMIT
    max_rewrites: float = math.inf  # for bisection
    watcher: Watcher | None = None
