"""`optimize` and `infer_shapes`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping

from onnx import ModelProto

from .engine import Report, Settings, run
from .engine.editor import graphs
from .engine.folding import DEFAULT_FOLD_LIMIT
from .engine.run import collector_paused, track
from .files import convert_opset, from_bundle, to_bundle
from .files.bridge import AnyModel
from .graph.bundle import Bundle
from .graph.reader import read_model
from .graph.types import TypeWriter, annotate
from .plugins import select_rules
from .tracker.assumptions import record_options, recorded_assumptions


def optimize(
    model: AnyModel,
    *,
    opset: int | None = None,
    dims: Mapping[str, int] | None = None,
    assume: Iterable[str] = (),
    rules: Iterable[object] = (),
    plugins: Iterable[str] = (),
    skip: Iterable[str] = (),
    only: Iterable[str] | None = None,
    freeze_defaults: bool = False,
    fold_limit: int = DEFAULT_FOLD_LIMIT,
    max_rewrites: int | None = None,
    report: Report | None = None,
) -> AnyModel:
    """Simplify a model. A ModelProto gives a new one and is left untouched; an `onnx_ir.Model` changes in place."""
    bundle = to_bundle(model)
    settings = dataclasses.replace(
        select_rules(rules, plugins, skip, only),
        dims=dims or {},
        assume=_assumptions(bundle, assume),
        freeze_defaults=freeze_defaults,
        fold_limit=fold_limit,
        max_rewrites=math.inf if max_rewrites is None else max_rewrites,
    )
    if opset is not None:
        bundle = convert_opset(bundle, opset)
    report = Report() if report is None else report
    if bundle.proto.training_info:  # which may read any value, and update any initializer, by name
        report.stop_reason = "a model with training information passes through"
        return from_bundle(_copy(bundle), model)
    result = run(bundle, settings, report)
    record_options(result.proto, settings.dims, settings.assume)
    return from_bundle(result, model)


def infer_shapes(
    model: AnyModel,
    *,
    dims: Mapping[str, int] | None = None,
    assume: Iterable[str] = (),
    plugins: Iterable[str] = (),
) -> AnyModel:
    """Write symbolic shapes into a model, and change no node. The model is taken and given as in `optimize`."""
    bundle = _copy(to_bundle(model))
    settings = dataclasses.replace(
        select_rules((), plugins), dims=dims or {}, assume=_assumptions(bundle, assume)
    )
    with collector_paused():
        working = read_model(bundle)
        track(working, settings)
        annotate(
            working.graph, TypeWriter(working.graph), [g for g in graphs(working.graph) if not g.is_inlined]
        )
    record_options(bundle.proto, settings.dims, settings.assume)
    return from_bundle(bundle, model)


def _assumptions(bundle: Bundle, assume: Iterable[str]) -> list[str]:
    given = [assume] if isinstance(assume, str) else assume
    return list(dict.fromkeys([*recorded_assumptions(bundle.proto), *given]))


def _copy(bundle: Bundle) -> Bundle:
    proto = ModelProto()
    proto.CopyFrom(bundle.proto)
    return dataclasses.replace(bundle, proto=proto, held=dict(bundle.held))
