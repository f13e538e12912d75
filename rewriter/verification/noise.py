"""Measures how far a model moves when each of its floats is off in the last place."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from ..graph.model import Model, default_domain
from ..graph.nodes import Value
from ..graph.protos import nested
from ..graph.tensors import NUMPY_TYPES
from ..operators import VIEWS
from ..running.comparison import Difference, Measure, differences
from ..running.runtime import Feed, Outputs, RunError, Staged
from ..running.seeding import has_state

FLOAT_TYPES = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)  # that onnxruntime gives to numpy
NOISE_FACTOR = 4  # how much more than the noise a difference may be, and still be rounding
# The noise of each run, in units of the last place. It takes many runs to be sure of flipping a quantized value.
_AMPLITUDES = (1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 4, 4, 4, 4, 4, 4)
_DO_NOT_ROUND = VIEWS | {"Concat", "Expand", "Identity", "Slice", "Split", "Tile", "Transpose"}
_WHERE_OPSET = 9
_PREFIX = "noise by verification: "


def computed_floats(model: Model) -> dict[str, int]:
    """The types of a tracked model's floats that follow from its inputs' elements, and not from dims alone."""
    live: set[Value] = {value for graph in model.graphs for value in graph.inputs}
    for node in model.graph.walk():
        if node.subgraphs or (node.op not in ("Shape", "Size") and not live.isdisjoint(node.inputs)):
            live.update(node.outputs)
    types: dict[str, int] = {}
    for graph in model.graphs:
        for name, value in () if graph.is_inlined else graph.names.items():
            dtype = value.dtype if value in live else 0
            types[name] = dtype if types.get(name, dtype) == dtype else 0  # branches may reuse a name
    return {name: dtype for name, dtype in types.items() if name and dtype in FLOAT_TYPES}


def beyond_noise(
    model: Staged, floats: Mapping[str, int], feed: Feed, found: Mapping[str, Difference], measure: Measure
) -> dict[str, float]:
    """The outputs that noise does not move as far as `found`, each with how far it does. Raises RunError."""
    noise = dict.fromkeys(found, 0.0)
    runs = _noisy_runs(_with_noise(model, floats), feed)
    quiet = {name: value for name, value in next(runs).items() if name in found}
    for outputs in runs:
        for name, moved in differences(quiet, outputs, measure).items():
            if name in noise and math.isfinite(moved.error):
                noise[name] = max(noise[name], moved.error)
        noise = {name: moved for name, moved in noise.items() if found[name].error > NOISE_FACTOR * moved}
        if not noise:
            break
    return noise


def _noisy_runs(model: Staged, feed: Feed) -> Iterator[Outputs]:
    """The first run has no noise."""
    random, starts_anew = np.random.default_rng(0), has_state(model.proto)
    with model.start() as runner:
        yield runner.run({**feed, **_controls(0, random)})
        for amplitude in _AMPLITUDES:
            noisy = {name: _nudged(value, random) for name, value in feed.items()}
            noisy |= _controls(amplitude, random)
            try:
                yield model.run([noisy])[0] if starts_anew else runner.run(noisy)
            except RunError:  # the noise has changed a size
                continue


def _controls(amplitude: float, random: np.random.Generator) -> dict[str, np.ndarray]:
    controls = {}
    for dtype in FLOAT_TYPES:
        wide = NUMPY_TYPES[_wide(dtype)]
        controls[f"{_PREFIX}share {dtype}"] = np.array(amplitude * np.finfo(NUMPY_TYPES[dtype]).eps, wide)
        controls[f"{_PREFIX}seed {dtype}"] = np.array(random.uniform(1e5, 1e6), wide)
    return controls


def _wide(dtype: int) -> int:
    return TensorProto.FLOAT if dtype == TensorProto.FLOAT16 else dtype


def _nudged(value: Any, random: np.random.Generator) -> Any:
    """Floats move up or down by a unit in the last place. Whole numbers, as in a mask, stay."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    directions = np.where(random.integers(2, size=value.shape, dtype=bool), np.inf, -np.inf)
    with np.errstate(all="ignore"):
        return np.where(value == np.round(value), value, np.nextafter(value, directions.astype(value.dtype)))


def _with_noise(model: Staged, floats: Mapping[str, int]) -> Staged:
    """A copy with noise behind each node that rounds, and with more inputs that steer it."""
    model = model.copy()
    for name, value in _controls(0, np.random.default_rng(0)).items():
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        model.proto.graph.input.append(helper.make_tensor_value_info(name, dtype, []))
    if not any(not default_domain(e.domain) and e.version >= _WHERE_OPSET for e in model.proto.opset_import):
        return model
    for graph in reversed(list(nested(model.proto.graph))):  # inner graphs first, since nodes get copied
        nodes = []
        for node in graph.node:
            nodes.append(node)
            for place, name in enumerate(() if node.op_type in _DO_NOT_ROUND else node.output):
                if name in floats:
                    node.output[place] = f"{_PREFIX}{name} exact"
                    nodes += _noise_nodes(node.output[place], name, floats[name])
        del graph.node[:]
        graph.node.extend(nodes)
    return model


def _noise_nodes(exact: str, noisy: str, dtype: int) -> list[NodeProto]:
    """`x + x * share * sin(x * seed)`, in which the sine serves as a hash. Whole numbers stay."""
    nodes: list[NodeProto] = []

    def add(op_type: str, *operands: str, **attributes: Any) -> str:
        result = f"{_PREFIX}{noisy} {len(nodes)}"
        nodes.append(helper.make_node(op_type, operands, [result], **attributes))
        return result

    is_narrow = _wide(dtype) != dtype
    x = add("Cast", exact, to=_wide(dtype)) if is_narrow else exact
    share = add("Mul", add("Sin", add("Mul", x, f"{_PREFIX}seed {dtype}")), f"{_PREFIX}share {dtype}")
    moved = add("Where", add("Less", add("Floor", x), x), add("Add", x, add("Mul", x, share)), x)
    if is_narrow:
        add("Cast", moved, to=dtype)
    nodes[-1].output[0] = noisy
    return nodes
