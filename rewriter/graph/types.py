"""Facts as ONNX's type protos, for `value_info` and for the outputs."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from onnx import TensorShapeProto, TypeProto, ValueInfoProto

from ..dims import Dim, Knowledge, Size, spell
from .facts import Facts, Shape
from .nodes import Graph, Value
from .tensors import NUMPY_TYPES

PLACEHOLDER_NAMES = frozenset({"", "?", "unk", "None", "-1"})  # each use is a dim of its own


class TypeWriter:
    """Spells dims in the model's own names. A dim that cannot be said so gets a plain name.

    Without `names_inner_values`, only the model's outputs get names. tract refuses others once it is told the
    inputs' sizes, and they lead onnxruntime to a fusion that is slower than its parts. The exception is
    dims that onnxruntime would confuse: they are called `unk__0` and so on, which tract reads as unknown.
    """

    def __init__(self, main: Graph, names_inner_values: bool = True) -> None:
        self._names_inner_values = names_inner_values
        interface = (*main.proto.input, *main.proto.output)
        self._taken = {dim.dim_param for info in interface for dim in _dims(info.type)}
        self._sayable = {dim.dim_param for info in main.proto.input for dim in _dims(info.type)}
        self._plain_names = (name for n in itertools.count() if (name := f"dim_{n}") not in self._taken)
        unknown_names = (name for n in itertools.count() if (name := f"unk__{n}") not in self._taken)
        self._unknowns: dict[Dim, str] = defaultdict(unknown_names.__next__)
        self._pinned = _pinned_sizes(main.knowledge)
        self._names: dict[Dim, str] = {}
        self._types: dict[Facts, TypeProto | None] = {}
        # Outputs keep their dims' names, so they get the first plain ones, which a second run finds again.
        for info, value in zip(main.declared_outputs, main.outputs):
            for dim, size in zip(_dims(info.type), value.facts.shape or ()):
                is_ours = re.fullmatch(r"dim_\d+", dim.dim_param) and dim.dim_param not in self._sayable
                if is_ours and isinstance(size, Dim) and dim.dim_param not in self._names.values():
                    self._names.setdefault(size, dim.dim_param)
        for value in main.outputs:
            self._build(value.facts, is_named=True)
        self._confusable = set() if names_inner_values else _confusable_dims(main, self._sources(main))

    def _sources(self, main: Graph) -> Iterator[tuple[TypeProto, Value]]:
        """The written types from which a runtime passes names on: of inputs, and of outputs that nodes read."""
        yield from ((value.declared.type, value) for value in main.inputs if value.declared)
        read = {value for node in main.walk() for value in node.inputs}
        for info, value in zip(main.declared_outputs, main.outputs):
            if value in read:
                self._describe_output(written := ValueInfoProto(type=info.type), value.facts)
                yield written.type, value

    def type_of(self, facts: Facts) -> TypeProto | None:
        """None if not even the element type is known."""
        if facts not in self._types:
            self._types[facts] = self._build(facts, self._names_inner_values)
        return self._types[facts]

    def describe(self, info: ValueInfoProto, facts: Facts) -> None:
        """Replace the stored type, which may be stale. Where we know nothing it stays, without its dims."""
        if (derived := self.type_of(facts)) is not None:
            info.type.CopyFrom(derived)
        else:
            for dim in _dims(info.type):
                dim.Clear()

    def describe_outputs(self, graph: Graph, infos: Iterable[ValueInfoProto]) -> None:
        for info, value in zip(infos, graph.outputs):
            if graph.outer is None:
                self._describe_output(info, value.facts)
            elif not graph.inputs or _is_stale(info.type, value.facts):
                # After no round at all, onnxruntime takes a loop's shapes from what its body declares.
                self.describe(info, value.facts)
            elif not self._names_inner_values:
                _remove_names(info.type)

    def _describe_output(self, info: ValueInfoProto, facts: Facts) -> None:
        """Correct and complete the type of one of the model's outputs, but keep the user's dim names."""
        derived = self._build(facts, is_named=True)
        if derived is None or facts.shape is None:
            if derived is not None and info.type.WhichOneof("value") is None:
                info.type.CopyFrom(derived)
            return
        declared = _dims(info.type)
        if not info.type.tensor_type.HasField("shape") or len(declared) != len(facts.shape):
            info.type.tensor_type.CopyFrom(derived.tensor_type)
            return
        for dim, new, size in zip(declared, _dims(derived), facts.shape):
            is_named = dim.dim_param not in PLACEHOLDER_NAMES and not self._is_refuted(dim.dim_param, size)
            is_unchallenged = dim.dim_value > 0 and isinstance(size, Dim) and size.is_inner
            if not is_named and not is_unchallenged:
                dim.MergeFrom(new)

    def _is_refuted(self, name: str, size: Size) -> bool:
        """Whether the name is that of inputs' dims which are all pinned to other sizes."""
        return name in self._pinned and size not in self._pinned[name]

    def _build(self, facts: Facts, is_named: bool) -> TypeProto | None:
        proto = TypeProto()
        if facts.kind == "tensor" and facts.dtype:
            proto.tensor_type.elem_type = facts.dtype
            if facts.shape is not None:
                shape = proto.tensor_type.shape
                shape.SetInParent()
                for size in facts.shape:
                    if isinstance(size, int):
                        shape.dim.add(dim_value=size if size < 1 << 63 else None)
                    elif is_named:
                        shape.dim.add(dim_param=self._name(size))
                    else:
                        shape.dim.add(dim_param=self._unknowns[size] if size in self._confusable else None)
        elif facts.element is not None and (element := self._build(facts.element, is_named)) is not None:
            container = proto.sequence_type if facts.kind == "sequence" else proto.optional_type
            container.elem_type.CopyFrom(element)
            if facts.kind == "sequence":  # a name would claim that all elements have one size
                _remove_names(container.elem_type)
        else:
            return None
        return proto

    def _name(self, dim: Dim) -> str:
        if (name := self._names.get(dim)) is None:
            is_sayable = all(part.name in self._sayable for part in dim.symbols)
            name = self._names[dim] = (is_sayable and spell(dim)) or next(self._plain_names)
        return name


def _confusable_dims(main: Graph, sources: Iterable[tuple[TypeProto, Value]]) -> set[Size]:
    """The dims in which two results may differ although the names in the model's interface give them one shape.

    onnxruntime infers such shapes, lets the two share a buffer, and then fails. It may not have seen that far
    through the original's computed Reshapes.
    """
    by_name: dict[str, set[Size]] = {}
    sizes_in_order: list[Size] = []
    for declared, value in sources:
        for dim, size in zip(_dims(declared), value.facts.shape or ()):
            if dim.dim_param and isinstance(size, Dim):
                by_name.setdefault(dim.dim_param, set()).add(size)
                sizes_in_order.append(size)
    if all(len(sizes) == 1 for sizes in by_name.values()):
        return set()
    alike: dict[Size, frozenset[Size]] = {}
    for sizes in by_name.values():
        group = frozenset(sizes).union(*(alike.get(size, ()) for size in sizes))
        alike.update(dict.fromkeys(group, group))
    outputs = set(main.outputs)
    results = {value.facts[:2] for node in main.walk() for value in node.outputs if value not in outputs}
    shapes: dict[Hashable, list[Shape]] = {}
    for dtype, shape in results:
        if dtype in NUMPY_TYPES and shape and all(isinstance(size, int) or size in alike for size in shape):
            key = (NUMPY_TYPES[dtype].itemsize, *(alike.get(size, size) for size in shape))
            shapes.setdefault(key, []).append(shape)
    columns = (set(column) for group in shapes.values() for column in zip(*group))
    firsts = {alike[size]: size for size in reversed(sizes_in_order)}  # one of each group needs no name
    confused = {size for column in columns if len(column) > 1 for size in column}
    return confused - set(firsts.values())


def _pinned_sizes(knowledge: Knowledge) -> dict[str, set[Size]]:
    """By name, for the names whose axes are all numbers."""
    sizes: dict[str, set[Size]] = {}
    for dim, name in knowledge.names.items():
        sizes.setdefault(name, set()).add(knowledge.resolve(dim))
    return {name: own for name, own in sizes.items() if all(isinstance(size, int) for size in own)}


def _is_stale(declared: TypeProto, facts: Facts) -> bool:
    dims = _dims(declared)
    if facts.shape is None or not declared.tensor_type.HasField("shape"):
        return False
    pairs = zip(dims, facts.shape)
    return len(dims) != len(facts.shape) or any(
        dim.HasField("dim_value") and isinstance(size, int) and size != dim.dim_value for dim, size in pairs
    )


def _dims(proto: TypeProto) -> list[TensorShapeProto.Dimension]:
    return proto.tensor_type.shape.dim[:]


def _remove_names(proto: TypeProto) -> None:
    kind = proto.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        _remove_names(getattr(proto, kind).elem_type)
    for dim in _dims(proto):
        if dim.HasField("dim_param"):
            dim.ClearField("dim_param")


def annotate(graph: Graph, types: TypeWriter, own: Iterable[Graph]) -> None:
    """Write the facts into the protos that `own`, the graph and its subgraphs, were read from."""
    for part in (part for part in own if not part.is_faulty):
        proto, names = part.proto, part.names
        outputs = {info.name for info in proto.output}
        stored = {info.name: info for info in proto.value_info}
        for name in (name for node in proto.node for name in node.output if name and name not in outputs):
            if name in stored:
                types.describe(stored[name], names[name].facts)
            elif (derived := types.type_of(names[name].facts)) is not None:
                proto.value_info.add(name=name, type=derived)
        types.describe_outputs(part, proto.output)
        if part is not graph:
            for value in part.inputs:
                if value.declared is not None:
                    types.describe(value.declared, value.facts)
