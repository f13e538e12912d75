"""Values that suit what the model does with each input."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TypeProto

from ..graph.nodes import Graph, Node, Value
from ..operators import VIEWS
from .feeds import declared_shape, random_value
from .likely import Cache, cache_at, is_mask
from .sizes import size_at

MAX_SETTING_SIZE = 4  # an input this small is likely a speed, a temperature or a count
_KEEP_ELEMENTS = VIEWS | {"Cast", "Concat", "Expand", "Identity", "Slice", "Tile", "Transpose"}


class Caution(enum.IntEnum):
    """Each level covers less, and is valid for more models."""

    NONE = 0
    POSITIVE_SETTINGS = 1
    SMALL_AND_POSITIVE = 2


class Roles:
    """`graph` is tracked."""

    def __init__(self, graph: Graph, inputs: Mapping[str, TypeProto]) -> None:
        self._inputs = inputs
        self._knowledge = graph.knowledge
        uses = {name: _uses_of_elements(graph.names[name]) for name in inputs}
        self._table_sizes = {name: min(_table_sizes(uses[name]), default=0) for name in inputs}
        # GroupQueryAttention takes each row's last position, and the total length.
        self._lengths: dict[str, tuple[Cache, int]] = {
            name: (cache, -1 if place == 5 else 0)
            for name in inputs
            for node, place in uses[name]
            if place in (5, 6) and (cache := cache_at(node))
        }

    def feed(self, sizes: Mapping[str, int], caution: Caution, random: np.random.Generator) -> dict[str, Any]:
        feed = {name: self._value(name, sizes, caution, random) for name in self._inputs}
        tensors = {name: value for name, value in feed.items() if isinstance(value, np.ndarray)}
        length = next((value.shape[1] for value in tensors.values() if value.ndim > 1), 0)
        for name, value in tensors.items():
            is_integer = value.dtype.kind in "iu"
            if is_mask(name) and value.ndim and value.dtype.kind != "O":
                feed[name] = _left_padded(value)
            elif is_integer and "len" in name.lower() and value.ndim == 1 and length:
                feed[name] = np.maximum(length - np.arange(value.size), 1).astype(value.dtype)
        for name, (cache, offset) in self._lengths.items():
            if (total := size_at(self._knowledge, cache.past + cache.new, sizes)) is not None:
                feed[name] = np.full_like(feed[name], total + offset)
        return feed

    def _value(
        self, name: str, sizes: Mapping[str, int], caution: Caution, random: np.random.Generator
    ) -> Any:
        declared = self._inputs[name]
        shape = declared_shape(name, declared)
        is_setting = len(shape) < 2 and all(isinstance(n, int) and n <= MAX_SETTING_SIZE for n in shape)
        if caution is Caution.SMALL_AND_POSITIVE:
            integers = range(1, 2) if is_setting and self._table_sizes[name] != 1 else range(2)
        else:
            integers = range(self._table_sizes[name]) or (range(1, 4) if len(shape) < 2 else range(100))
        value = random_value(name, declared, sizes, integers, random)
        if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
            return value
        if caution is Caution.SMALL_AND_POSITIVE:
            return np.asarray(random.uniform(0.1, 0.9, value.shape), value.dtype)
        if is_setting:  # one near zero may be a divisor of an output's length
            sign = 1 if caution else np.sign(value)
            return np.asarray(random.uniform(0.5, 1.5, value.shape) * sign, value.dtype)
        return value


def _left_padded(like: np.ndarray) -> np.ndarray:
    """The first row is all ones. Each later one starts with one more zero, and ends with a one."""
    width = like.shape[-1]
    padding = np.arange(len(like)).reshape(-1, *[1] * (like.ndim - 1)) if like.ndim > 1 else 0
    return np.broadcast_to(np.arange(width) >= np.minimum(padding, width - 1), like.shape).astype(like.dtype)


def _table_sizes(uses: list[tuple[Node, int]]) -> list[int]:
    """The sizes of the axes that are indexed at these uses."""
    gathers = [node for node, place in uses if node.op in ("Gather", "GatherElements") and place == 1]
    sizes = (shape[node.attrs["axis"]] for node in gathers if (shape := node.inputs[0].facts.shape))
    return [size for size in sizes if isinstance(size, int)]


def _uses_of_elements(source: Value) -> list[tuple[Node, int]]:
    """The operands that the elements of `source` reach unchanged."""
    uses, reached = list(source.uses), {source}
    for node, place in uses:
        if node.op in _KEEP_ELEMENTS and (place == 0 or node.op == "Concat") and node.out not in reached:
            reached.add(node.out)
            uses += node.out.uses
    return uses
