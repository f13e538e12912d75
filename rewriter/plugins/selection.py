"""Decides which rules run."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Iterable
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

from ..engine import Settings
from ..engine.steps import STEPS
from ..errors import OptionError, RuleError, suggest
from ..patterns import Phase, Rule
from ..targets import PORTABLE, Target
from .collecting import Item, collect
from .importing import import_plugin
from .teaching import Lesson

BUILT_IN_PLUGIN = "rewriter_rules"
STEP_GROUP = "engine"
Plugin: TypeAlias = str | os.PathLike[str] | ModuleType
T = TypeVar("T", Rule, Lesson)


def select_rules(
    rules: Iterable[object] = (),
    plugins: Iterable[Plugin] = (),
    skip: Iterable[str] = (),
    only: Iterable[str] | None = None,
    target: Target = PORTABLE,
) -> Settings:
    """The settings for these options of `optimize`. A custom rule replaces the built-in one of its name."""
    only = None if only is None else as_list(only)
    taken = {rule.name for rule in built_in_rules()}
    items = collect(as_list(rules), taken)
    loaded = {plugin: _load(plugin, taken) for plugin in dict.fromkeys(as_list(plugins))}
    items += [item for own in loaded.values() for item in own]
    custom = _unique((item.name, item) for item in items if isinstance(item, Rule))
    lessons = _unique((key, item) for item in items if isinstance(item, Lesson) for key in item.operators)
    built_in = [rule for rule in built_in_rules() if custom.get(rule.name, rule) is rule]
    left_out = _left_out([*custom.values(), *built_in], loaded, as_list(skip), only, target)
    return Settings(
        custom=[rule for rule in custom.values() if rule not in left_out],
        built_in=[rule for rule in built_in if rule not in left_out],
        target=target,
        skipped_steps=left_out.intersection(STEPS),
        inferences=lessons,
        pure={key for key, lesson in lessons.items() if lesson.is_pure},
    )


@functools.cache
def built_in_rules() -> tuple[Rule, ...]:
    """In the order in which they are tried."""
    items = collect([importlib.import_module(BUILT_IN_PLUGIN)], set())
    return tuple(_unique((item.name, item) for item in items if isinstance(item, Rule)).values())


def as_list(option: Any) -> list[Any]:
    """An option that takes several things also takes one."""
    return list(option) if isinstance(option, Iterable) and not isinstance(option, str) else [option]


def shipped_targets(plugins: Iterable[Plugin]) -> list[Target]:
    """The targets at the top level of these plugins."""
    sources = [_imported(plugin) for plugin in plugins]
    things = (
        thing for s in sources for thing in (vars(s).values() if isinstance(s, ModuleType) else as_list(s))
    )
    return [thing for thing in things if isinstance(thing, Target)]


def _imported(plugin: Plugin) -> object:
    if not isinstance(plugin, str | os.PathLike | ModuleType):
        raise OptionError(f"A plugin is a name, a file or a module, not {plugin!r}. Rules go in `rules`.")
    return plugin if isinstance(plugin, ModuleType) else import_plugin(plugin)


def _load(plugin: Plugin, taken: set[str]) -> list[Item]:
    sources = [source for source in as_list(_imported(plugin)) if not isinstance(source, Target)]
    if not (items := collect(sources, taken)) and not shipped_targets([plugin]):
        name = plugin.__name__ if isinstance(plugin, ModuleType) else os.fspath(plugin)
        raise RuleError(f"The plugin {name!r} has no rules at its top level. Is @rule missing?")
    return items


def _unique(named: Iterable[tuple[str, T]]) -> dict[str, T]:
    by_name: dict[str, T] = {}
    for name, item in named:
        if by_name.setdefault(name, item) is not item:
            raise RuleError(
                f"There are two for {name.replace('::', '.')!r}: the {by_name[name]} and the {item}."
            )
    return by_name


def _left_out(
    rules: list[Rule],
    loaded: dict[Plugin, list[Item]],
    skip: list[str],
    only: list[Any] | None,
    target: Target,
) -> set[Any]:
    """The rules and the engine's steps that do not run."""
    on_request = {rule for rule in rules if rule.on_request}
    if not skip and only is None and not target.prefers:
        return on_request
    members: dict[str, set[Any]] = {STEP_GROUP: set(STEPS), **{step: {step} for step in STEPS}}
    for rule in rules:
        for name in (rule.name, rule.group):
            members.setdefault(name, set()).add(rule)
    for plugin, items in loaded.items():
        if isinstance(plugin, str):
            members.setdefault(plugin, set()).update(items)

    def named(names: list[Any]) -> set[Any]:
        names = [name.name if isinstance(name, Rule) else name for name in names]
        for name in names:
            if name not in members:
                raise OptionError(f"There is no rule or group {name!r}. {suggest(str(name), members)}")
        return {member for name in names for member in members[name]}

    wanted = named(list(target.prefers))
    if only is None:
        return named(skip) | (on_request - wanted)
    # To name such a rule is to request it. To name its group is not.
    wanted |= {rule for rule in on_request if rule in only or rule.name in only}
    # Lowerings are no choice: the target needs them.
    needed = {rule for rule in built_in_rules() if rule.phase is Phase.LOWER and not rule.on_request}
    return named(skip) | (on_request - wanted) | ({*rules, *STEPS} - named(only) - needed)
