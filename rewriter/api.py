"""`optimize` and `infer_shapes`."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from onnx import ModelProto

from .engine import Report, Settings, run
from .engine.editor import graphs
from .engine.folding import DEFAULT_FOLD_LIMIT
from .engine.report import count_operators
from .engine.run import collector_paused, track
from .engine.settings import Watcher
from .errors import OptionError
from .graph.bundle import Bundle
from .graph.protos import without_weights
from .graph.reader import read_model
from .graph.types import TypeWriter, annotate
from .interop import AnyModel, from_bundle, to_bundle
from .opsets import at_working_opset
from .plugins import select_rules
from .plugins.selection import as_list, shipped_targets
from .preparation import (
    cut,
    pin_input_shapes,
    remove_metadata,
    require_output_types,
)
from .preparation.shapes import InputShapes, with_spread_pins
from .targets import Target, choose_target
from .tracker.assumptions import record_options, recorded_assumptions

if TYPE_CHECKING:
    from .running.given import Feeds


def optimize(
    model: AnyModel,
    *,
    target: str | Target = "portable",
    without: Iterable[str] = (),
    opset: int | None = None,
    precision: str | None = None,
    feeds: Feeds = None,
    max_error: float | None = None,
    keep: Iterable[str] = (),
    narrow_io: bool = False,
    dims: Mapping[str, int] | None = None,
    input_shapes: InputShapes | None = None,
    assume: Iterable[str] = (),
    inputs: Iterable[str] = (),
    outputs: Iterable[str] = (),
    dynamic_batch: bool = False,
    batch_axes: Mapping[str, int | None] | None = None,
    rules: Iterable[object] = (),
    plugins: Iterable[str] = (),
    skip: Iterable[str] = (),
    only: Iterable[str] | None = None,
    freeze_defaults: bool = False,
    strip_metadata: bool = False,
    fold_limit: int = DEFAULT_FOLD_LIMIT,
    max_rewrites: int | None = None,
    report: Report | None = None,
    watcher: Watcher | None = None,
) -> AnyModel:
    """Simplify a model. A ModelProto gives a new one; an `onnx_ir.Model` changes in place.

    Args:
        target: Where the model is going: a name that `rewriter targets` lists, or a `Target`.
        without: Operators to spell in another way, as in `["Einsum"]`.
        opset: Convert to this opset, up or down. If onnxruntime cannot run the model at so new a one, the
            newest at which it can is taken, with a warning.
        precision: "float16", "int8" or "int4". Nothing is narrowed without it.
        feeds: Real inputs on which the precision is chosen: arrays by name, an .npz file, or a list of those.
        max_error: With `feeds`, layers stay wider until each float output is within this relative error.
        keep: Nodes and operators that stay as wide as they are. `*` in a name matches any text.
        narrow_io: With float16, inputs and outputs become float16 too.
        dims: Sizes for dynamic dims by name, as in `{"batch": 1}`.
        input_shapes: Shapes by input, as in `{"x": [1, 3, 224, 224]}`. -1 or None leaves an axis as it is,
            and a string names an unnamed one. A named dim is fixed in all inputs that have it, unless the
            name plainly stands for several sizes.
        assume: Facts about dims that the graph does not state, as in `["total == past + seq"]`.
        inputs: Values that become inputs. Old inputs stay only if they are still needed.
        outputs: Values that become the outputs, in this order.
        dynamic_batch: Free a batch that the export fixed at 1. Each item gets what the original gives for
            it alone. Where that cannot be proven, an OptionError names the node.
        batch_axes: The batch's axis by input, where it is not the first; None for an input that all items
            share. It implies `dynamic_batch`.
        rules: Rules to add to the built-in ones. They are tried first.
        plugins: Entry points, modules or files with more rules.
        skip: Rules and groups to leave out.
        only: Rules and groups to use, leaving out all others.
        freeze_defaults: Make constants of the initializers that are also inputs.
        strip_metadata: Remove the descriptions and metadata of graphs, nodes and values.
        fold_limit: The bytes of the largest constant that is computed from smaller ones.
        max_rewrites: Stop after so many rewrites.
        report: An empty `Report`, which gets filled.
        watcher: Is told of each node, refusal and rewrite. `explain` is built on it.

    Raises:
        OptionError, InvalidModelError, RuleError: The model is then as it was.
    """
    for name, count in {"opset": opset, "fold_limit": fold_limit, "max_rewrites": max_rewrites}.items():
        _require_count(name, count, is_optional=name != "fold_limit")
    if report is None:
        report = Report()
    elif not isinstance(report, Report) or report.rewrites:
        raise OptionError("report takes an empty rewriter.Report().")
    plugins = as_list(plugins)
    target = choose_target(target, _strings("without", without), opset, shipped_targets(plugins))
    settings = dataclasses.replace(
        select_rules(rules, plugins, skip, only, target),
        freeze_defaults=freeze_defaults,
        fold_limit=fold_limit,
        max_rewrites=math.inf if max_rewrites is None else max_rewrites,
        watcher=watcher,
    )
    bundle, settings = prepare(to_bundle(model), settings, dims, input_shapes, assume, inputs, outputs)
    fixed = None
    if (batch_axes := _mapping("batch_axes", batch_axes, "{'state': 1}")) or dynamic_batch:
        from .batching import free_batch  # only now, to keep the command's start short

        fixed, bundle = bundle, free_batch(bundle, batch_axes, settings)
    bundle = at_working_opset(bundle, settings.target, opset)
    if bundle.proto.training_info:  # which may read any value, and update any initializer, by name
        if precision is not None:
            raise OptionError("A model with training information cannot be narrowed.")
        report.stop_reason = "a model with training information passes through"
        result = _copy(bundle)
    else:
        keep = _strings("keep", keep)
        if precision is None and feeds is None and max_error is None and not (keep or narrow_io):
            result = run(bundle, settings, report)
            if opset is None and (raised := at_working_opset(result, target, None)) is not result:
                # What kept the model from the target's opset has been simplified away.
                before = report.operators_before, report.stored_bytes_before
                result = run(raised, settings, report)
                report.operators_before, report.stored_bytes_before = before
        else:
            from .precision import run_narrowed  # likewise

            result = run_narrowed(bundle, settings, report, precision, feeds, max_error, keep, narrow_io)
    if fixed is not None:  # the nodes that freeing added were never the user's
        report.operators_before = count_operators(read_model(fixed))
    if outputs:
        require_output_types(result.proto)
    if strip_metadata:
        remove_metadata(result.proto)
    record_options(result.proto, settings.dims, settings.assume)
    return from_bundle(result, model)


def infer_shapes(
    model: AnyModel,
    *,
    dims: Mapping[str, int] | None = None,
    input_shapes: InputShapes | None = None,
    assume: Iterable[str] = (),
    plugins: Iterable[str] = (),
) -> AnyModel:
    """Write symbolic shapes into a model, and change no node. Model and options are as in `optimize`."""
    bundle, settings = prepare(_copy(to_bundle(model)), select_rules((), plugins), dims, input_shapes, assume)
    with collector_paused():
        working = read_model(bundle)
        track(working, settings)
        annotate(
            working.graph, TypeWriter(working.graph), [g for g in graphs(working.graph) if not g.is_inlined]
        )
    record_options(bundle.proto, settings.dims, settings.assume)
    return from_bundle(bundle, model)


def prepare(
    bundle: Bundle,
    settings: Settings,
    dims: Mapping[str, int] | None = None,
    input_shapes: InputShapes | None = None,
    assume: Iterable[str] = (),
    inputs: Iterable[str] = (),
    outputs: Iterable[str] = (),
) -> tuple[Bundle, Settings]:
    """The model with the interface that was asked for, and the settings with all that is known of its dims.

    The bundle is a copy unless there was nothing to cut or to fix.
    """
    dims = _mapping("dims", dims, "{'batch': 1}")
    input_shapes = _mapping("input_shapes", input_shapes, "{'x': [1, 3, 224, 224]}")
    inputs, outputs = _strings("inputs", inputs), _strings("outputs", outputs)
    if dims or input_shapes or inputs or outputs:
        bundle = without_weights(bundle)
    if inputs or outputs:
        cut(bundle, inputs, outputs, settings)
    settings = dataclasses.replace(
        settings,
        dims=pin_input_shapes(bundle.proto.graph, input_shapes, dims),
        assume=list(dict.fromkeys([*recorded_assumptions(bundle.proto), *_strings("assume", assume)])),
    )
    return bundle, with_spread_pins(bundle, settings)


def _require_count(name: str, count: object, is_optional: bool) -> None:
    is_count = isinstance(count, numbers.Integral) and not isinstance(count, bool) and int(count) >= 0
    if not is_count and not (is_optional and count is None):
        raise OptionError(f"{name} takes a whole number, 0 or more, not {count!r}.")


def _mapping(name: str, given: object, example: str) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise OptionError(f"{name} takes a mapping such as {example}, not {given!r}.")
    return given or {}


def _strings(name: str, given: object) -> list[str]:
    """One string counts as a list of one."""
    items: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if given is not None and not all(isinstance(item, str) for item in items):
        raise OptionError(f"{name} takes a list of strings, not {given!r}.")
    return [] if given is None else list(dict.fromkeys(items))


def _copy(bundle: Bundle) -> Bundle:
    proto = ModelProto()
    proto.CopyFrom(bundle.proto)
    return dataclasses.replace(bundle, proto=proto, held=dict(bundle.held))
