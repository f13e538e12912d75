"""Test a rule in one call. Needs onnxruntime."""

from __future__ import annotations

import copy
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto

from .api import optimize
from .engine import Report
from .graph.bundle import Bundle
from .graph.functions import KEPT_FUNCTION
from .graph.protos import nested
from .graph.reader import read_model
from .plugins import select_rules
from .running.comparison import compare
from .running.feeds import dynamic_dims, random_value, required_inputs, sizes_in, typed
from .running.runtime import Feed, RunError, Runner
from .running.sizes import nearest_sizes
from .tracker.assumptions import assumed_knowledge

__all__ = ["check_rule", "operators", "parse"]

DEFAULT_OPSET = 18
Sizes = int | Sequence[int] | Mapping[str, int]


def check_rule(
    text: str | ModelProto,
    rule: Any,
    fires: bool | None = True,
    *,
    at_opset: int = DEFAULT_OPSET,
    feeds: Feed | Sequence[Feed] | None = None,
    sizes: Iterable[Sizes] | None = None,
    nonfinite: bool = True,
    tolerance: float | None = None,
    **options: Any,
) -> ModelProto:
    """Optimize a model, assert that the rule fired (or did not) and did no harm, and return the result.

    The result must be valid, must not change in a second run, and must give the original's outputs at each
    size at which the original runs. If it defines an operator of your own as a function, the result is run with
    that definition.

    Args:
        text: A model in ONNX's text syntax. Without a header it is at opset `at_opset`.
        rule: The name of a built-in rule, or anything that `optimize(rules=[...])` takes.
        fires: Whether the rule has to fire, or must not. None checks only that the result is right.
        feeds: Values for some or all inputs, or a list of such mappings. The other inputs are random.
        sizes: The sizes to try. Each is a number for all dynamic dims, a tuple with one for each dim in the
            order of their appearance, or a mapping by name. The default has 0, 1, equal and unequal sizes.
        nonfinite: Whether one more run has NaN and infinities among the random floats.
        tolerance: The error allowed, as a share of each output's largest magnitude.
        options: Passed to `optimize`.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    original = parse(text, at_opset) if isinstance(text, str) else text
    is_named = isinstance(rule, str)
    if is_named:  # a misspelt name must not pass for a rule that did not fire
        select_rules(options.get("rules", ()), options.get("plugins", ()), skip=[rule])
    else:
        options["rules"] = [rule, *options.get("rules", ())]
    result = optimize(original, report=(report := Report()), **options)

    def require(condition: object, complaint: str) -> None:
        __tracebackhide__ = True
        if not condition:
            raise AssertionError(f"{complaint}\nHits: {dict(report.hits)}\n{onnx.printer.to_text(result)}")

    names = {rule} if is_named else _names_of(rule)
    fired = any(report.hits[name] for name in names)
    require(fires in (fired, None), f"{', '.join(map(str, names))} {'fired' if fired else 'did not fire'}.")
    objection = _checker_objection(result)
    require(not objection or _checker_objection(original), f"The result is not valid: {objection}")
    # Pinned dims have lost their names, and the result has its own record of the assumptions.
    lasting = {key: value for key, value in options.items() if key not in ("dims", "assume", "input_shapes")}
    again = optimize(result, report=(second := Report()), **lasting)
    require(again == result, f"A second run changes the result, by {dict(second.hits)}.")
    given = [feeds or {}] if feeds is None or isinstance(feeds, Mapping) else feeds
    runs = (feed for part in given for feed in _feeds(original, part, sizes, nonfinite, options))
    objection = _disagreement(original, _with_definitions_of(original, result), runs, tolerance)
    require(not objection, objection)
    return result


def parse(text: str, opset: int = DEFAULT_OPSET) -> ModelProto:
    """A model from ONNX's text syntax, in which the header may be left out."""
    if not re.match(r"(\s|#.*\n)*<", text):
        ir_version = max(8, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)], True))
        text = f'<ir_version: {ir_version}, opset_import: ["": {opset}]> {text}'
    return onnx.parser.parse_model(text)


def operators(model: ModelProto) -> Counter[str]:
    """How often each operator occurs, in subgraphs and functions too. A Constant counts as data."""
    counts = Counter(node.op_type for body in nested(model.graph, *model.functions) for node in body.node)
    del counts["Constant"]
    return counts


def _names_of(rule: object) -> set[str]:
    own = {found.name for found in select_rules([rule]).custom}
    return own - {found.name for found in select_rules().custom}


def _with_definitions_of(original: ModelProto, result: ModelProto) -> ModelProto:
    """A body that is made of the replaced nodes agrees with them however the call is wired. The test's own does not."""
    defined = {(function.domain, function.name): function for function in original.functions}
    model = copy.deepcopy(result)
    for function in model.functions:
        name = function.name
        own = defined.get((function.domain, name)) or defined.get(
            (function.domain, re.sub(r"_\d+$", "", name))
        )
        if own is not None and function.doc_string == KEPT_FUNCTION:
            function.CopyFrom(own)
            function.name = name
    return model


def _checker_objection(model: ModelProto) -> str:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return ""


def _disagreement(
    original: ModelProto, result: ModelProto, feeds: Iterable[Feed], tolerance: float | None
) -> str:
    try:
        before = Runner(original)
    except RunError as error:
        return f"The original does not load in onnxruntime: {error}"
    try:
        after = Runner(result)
    except RunError as error:
        return f"The result does not load in onnxruntime: {error}"
    failure, has_run = "no sizes fit the assumptions", False
    for feed in feeds:
        try:
            expected = before.run(feed)
        except RunError as error:
            failure = str(error)
            continue
        has_run = True
        try:
            actual = after.run(feed)
        except RunError as error:
            return f"The result does not run on {_summary(feed)}: {error}"
        for name, value in expected.items():
            if (difference := compare(value, actual.get(name), tolerance)).excess > 0:
                return f"Output {name!r} is wrong on {_summary(feed)}: {difference.description}."
    return "" if has_run else f"The original ran at no size. Give `sizes` or `feeds`. Last error: {failure}"


def _summary(feed: Feed) -> str:
    def describe(value: Any) -> str:
        is_nonfinite = (
            isinstance(value, np.ndarray) and value.dtype.kind == "f" and not np.isfinite(value).all()
        )
        return f"{list(np.shape(value))}{' with NaN or infinities' if is_nonfinite else ''}"

    return ", ".join(f"{name}{describe(value)}" for name, value in feed.items())


def _feeds(
    model: ModelProto, given: Feed, sizes: Iterable[Sizes] | None, nonfinite: bool, options: Mapping[str, Any]
) -> Iterator[Feed]:
    """Sizes heed the caller's assumptions but not the tracker, whose mistakes the test should catch too."""
    declared = {info.name: info.type for info in model.graph.input}
    given = {name: typed(value, declared[name]) for name, value in given.items()}
    inputs = required_inputs(model.graph)
    fixed = {**options.get("dims", {}), **sizes_in(given, inputs)}
    names = dynamic_dims(inputs)
    knowledge = assumed_knowledge(
        read_model(Bundle(model)), options.get("dims", {}), options.get("assume", ())
    )
    wishes = [_by_name(wish, names) | fixed for wish in sizes or _default_sizes(len(names))]
    choices = [chosen for wish in wishes if (chosen := nearest_sizes(knowledge, wish)) is not None]
    random = np.random.default_rng(0)
    for index, chosen in enumerate(choices):
        if index > 1 and chosen in choices[:index]:
            continue
        # Small integers are valid as indices and as sizes; every other run has signs to get wrong.
        for integers in (range(3), range(-5, 6)):
            made = {name: random_value(name, inputs[name], chosen, integers, random) for name in inputs}
            yield made | given
            if not any(getattr(value, "dtype", np.dtype("f")).kind == "i" for value in made.values()):
                break
        if nonfinite and index < 2:
            yield {name: _with_nonfinite(value, random) for name, value in made.items()} | given


def _default_sizes(count: int) -> list[Sizes]:
    unequal = (3, 4, 2, 5, 6, 7)[: max(count, 1)]
    with_one_changed = [
        (*unequal[:place], size, *unequal[place + 1 :]) for size in (1, 0) for place in range(len(unequal))
    ]
    return [unequal, 4, (8, 6, 12, 2), 2, 1, 0, *with_one_changed]


def _by_name(wish: Sizes, names: Sequence[str]) -> dict[str, int]:
    if isinstance(wish, Mapping):
        return dict.fromkeys(names, 2) | dict(wish)
    return dict(zip(names, itertools.cycle([wish] if isinstance(wish, int) else wish)))


def _with_nonfinite(value: Any, random: np.random.Generator) -> Any:
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    changed = value.copy()
    places = random.permutation(value.size)[:3]
    changed.flat[places] = [np.nan, np.inf, -np.inf][: len(places)]
    return changed
