"""Shapes that the caller gives for inputs."""

from __future__ import annotations

import dataclasses
import itertools
import numbers
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from onnx import GraphProto, TypeProto

from ..dims import Knowledge, Size, reused_names
from ..engine import Settings
from ..engine.run import track
from ..errors import OptionError, suggest
from ..graph.bundle import Bundle
from ..graph.reader import read_model
from ..graph.types import PLACEHOLDER_NAMES
from ..tracker.interface import Axis, axes_by_name, dim_name, input_axes, place_name

InputShapes: TypeAlias = Mapping[str, Sequence[int | str | None]]


def pin_input_shapes(graph: GraphProto, shapes: InputShapes, dims: Mapping[str, int]) -> dict[str, int]:
    """`dims`, and the axes that the shapes fix. Ranks and names that the graph lacks are written into it."""
    inputs = {info.name: info.type for info in graph.input}
    pinned = dict(dims)
    for name, shape in shapes.items():
        if name not in inputs:
            raise OptionError(f"The model has no input {name!r}. {suggest(str(name), inputs)}")
        _check_shape(name, shape)
        tensor = _tensor_of_rank(name, inputs[name], len(shape))
        for axis, (dim, size) in enumerate(zip(tensor.shape.dim, shape)):
            own = dim_name(name, dim, axis)
            if size in (None, -1, "?", dim.dim_value if own is None else own):
                continue
            if own is None or (isinstance(size, str) and dim.dim_param not in PLACEHOLDER_NAMES):
                raise OptionError(
                    f"Axis {axis} of the input {name!r} cannot be {size!r}: its shape is {_text(tensor)}. "
                    "Give -1 to leave an axis as it is."
                )
            if isinstance(size, str):
                dim.dim_param = size
            elif size is not None:
                _pin(pinned, own if own in dims else place_name(name, axis), size, own)
    return pinned


def with_spread_pins(bundle: Bundle, settings: Settings) -> Settings:
    """Fix with each axis the others of its name. If that name is used for several sizes, only those tied to it."""
    axes = input_axes(bundle.proto.graph)
    by_name, pinned = axes_by_name(axes), dict(settings.dims)
    given = [axis for axis in axes if axis.place in pinned and axis.place != axis.name]
    names = {axis.name: by_name[axis.name] for axis in given}

    def is_settled(name: str) -> bool:
        return all(pinned.get(axis.place) == pinned.get(names[name][0].place) for axis in names[name])

    if not all(map(is_settled, names)):
        model = read_model(bundle, settings.freeze_defaults)
        track(model, dataclasses.replace(settings, dims={k: v for k, v in pinned.items() if k in names}))
        graph = model.graph
        reused = reused_names({v.facts.shape or () for v in graph.names.values() if v}, graph.knowledge.names)
        for name, namesakes in names.items():
            sizes = {axis.place: pinned[axis.place] for axis in namesakes if axis.place in pinned}
            is_reused = name in reused or any(size != pinned[min(sizes)] for size in sizes.values())
            for group in _tied(graph.knowledge, namesakes) if is_reused else [[a.place for a in namesakes]]:
                for source, place in itertools.product([place for place in group if place in sizes], group):
                    _pin(pinned, place, sizes[source], name)
    for name in filter(is_settled, names):
        for axis in names[name]:
            _pin(pinned, name, pinned.pop(axis.place), name)
    return dataclasses.replace(settings, dims=pinned)


def _tied(knowledge: Knowledge, axes: Sequence[Axis]) -> list[list[str]]:
    """The axes' places, in groups that are known to have one size."""
    groups: dict[Size, list[str]] = {}
    with knowledge.active():
        for axis in axes:
            groups.setdefault(knowledge.resolve(axis.symbol), []).append(axis.place)
    return list(groups.values())


def _pin(pinned: dict[str, int], key: str, size: int, name: str) -> None:
    if (earlier := pinned.setdefault(key, size)) != size:
        raise OptionError(f"The dim {name!r} cannot be both {earlier} and {size}. Give it one size.")


def _check_shape(name: str, shape: object) -> None:
    def is_size(size: object) -> bool:
        return (
            size is None or isinstance(size, str) or (isinstance(size, numbers.Integral) and int(size) >= -1)
        )

    if not isinstance(shape, list | tuple) or not all(map(is_size, shape)):
        raise OptionError(f"{shape!r} is not a shape for the input {name!r}. Give one like [1, 3, 224, 224].")


def _tensor_of_rank(name: str, declared: TypeProto, rank: int) -> TypeProto.Tensor:
    if not declared.HasField("tensor_type"):
        raise OptionError(f"The input {name!r} is not a tensor, so it has no shape to fix.")
    tensor = declared.tensor_type
    if not tensor.HasField("shape"):
        tensor.shape.SetInParent()
        for _ in range(rank):
            tensor.shape.dim.add()
    if len(tensor.shape.dim) != rank:
        raise OptionError(
            f"The input {name!r} has rank {len(tensor.shape.dim)}, not {rank}: its shape is {_text(tensor)}."
        )
    return tensor


def _text(tensor: TypeProto.Tensor) -> str:
    dims = (str(dim.dim_value) if dim.HasField("dim_value") else dim.dim_param for dim in tensor.shape.dim)
    return f"[{', '.join(dim or '?' for dim in dims)}]"
