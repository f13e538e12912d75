"""What the caller says about a model's dims, and the record of it in the optimized model."""

from __future__ import annotations

import json
import numbers
from collections.abc import Mapping, Sequence

from onnx import ModelProto

from ..dims import (
    ContradictionError,
    Dim,
    Knowledge,
    StatementError,
    TooComplexError,
    learn_statement,
    with_numbers,
)
from ..errors import OptionError, suggest
from ..graph.model import Model
from .interface import axes_by_name, dims_in, input_axes

METADATA_KEY = "rewriter.assume"


def assumed_knowledge(model: Model, dims: Mapping[str, int], assume: Sequence[str]) -> Knowledge:
    """The knowledge to start tracking from. Raises OptionError."""
    axes = input_axes(model.bundle.proto.graph)
    knowledge = Knowledge()
    knowledge.names.update({axis.symbol: axis.name for axis in axes if axis.name != axis.place})
    knowledge.has_pins = bool(dims)
    if not dims and not assume:
        return knowledge
    by_name = axes_by_name(axes)

    def dim_named(name: str) -> Dim:
        """Who speaks of a name says that all its axes are one dim."""
        if name not in by_name:
            names = {axis.name for axis in axes}
            raise OptionError(f"The model's inputs have no dim {name!r}. {suggest(str(name), names)}")
        first, *others = by_name[name]
        for other in others:
            knowledge.learn_equal(first.symbol, other.symbol)
        return first.symbol

    if isinstance(assume, str) or not all(isinstance(text, str) for text in assume):
        raise OptionError("assume takes a list of strings, such as ['total == past + seq'].")
    with knowledge.active():
        for name, size in dims.items():
            if isinstance(size, bool) or not isinstance(size, numbers.Integral) or not 0 <= int(size) < 2**63:
                raise OptionError(f"The dim {name!r} cannot be {size!r}. Give a whole number, 0 or more.")
            try:
                knowledge.learn_equal(dim_named(name), int(size))
            except ContradictionError as error:
                raise OptionError(f"The dim {name!r} cannot be {size} as well: {error}.") from None
        for text in [*assume, *assume]:  # twice, since a later one may show that an earlier one cannot hold
            try:
                learn_statement(text, dim_named)
            except StatementError as error:
                raise OptionError(f"Cannot assume {_quoted(text)}: {error}.") from None
            except TooComplexError:
                raise OptionError(f"Cannot assume {_quoted(text)}: it is too complex.") from None
            except ContradictionError as error:
                cause = f"it cannot hold together with what else is known ({error})"
                raise OptionError(f"Cannot assume {_quoted(text)}: {cause}.") from None
    return knowledge


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def record_options(proto: ModelProto, dims: Mapping[str, int], assume: Sequence[str]) -> None:
    """Pin the dims in the model's inputs and outputs, and note the assumptions in its metadata."""
    if not dims and not assume:
        return
    sizes = dict(dims)
    for axis in input_axes(proto.graph):
        if (size := dims.get(axis.name, dims.get(axis.place))) is not None:
            axis.proto.dim_value = sizes[axis.place] = int(size)
    # An output's name proves nothing, so it gets the size only where no node could be misled by that.
    read = {name for node in proto.graph.node for name in node.input} if dims else set()
    for dim in (dim for info in proto.graph.output if info.name not in read for dim in dims_in(info.type)):
        if dim.dim_param in dims:
            dim.dim_value = int(dims[dim.dim_param])
    # A pinned dim has lost its name, so the record must not use it.
    statements = dict.fromkeys(with_numbers(text, sizes) for text in [*recorded_assumptions(proto), *assume])
    if statements:
        entry = next((entry for entry in proto.metadata_props if entry.key == METADATA_KEY), None)
        (entry or proto.metadata_props.add(key=METADATA_KEY)).value = json.dumps(list(statements))


def recorded_assumptions(proto: ModelProto) -> list[str]:
    """The assumptions that an earlier run made, on which the model now relies."""
    record = next((entry.value for entry in proto.metadata_props if entry.key == METADATA_KEY), "[]")
    try:
        statements = json.loads(record)
        if isinstance(statements, list):
            return [with_numbers(text, {}) for text in statements]
    except (ValueError, TypeError, AttributeError, RecursionError, StatementError):
        pass
    raise OptionError(f"The model's metadata entry {METADATA_KEY!r} is not a list of assumptions. Remove it.")
