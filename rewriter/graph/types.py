"""Facts as ONNX's type protos, for `value_info` and for the outputs."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping

from onnx import TensorProto, TensorShapeProto, TypeProto, ValueInfoProto

from ..dims import Dim, Knowledge, Size, as_named, confused_dims, reused_names, spell
from .facts import Facts, Shape
from .nodes import Graph, Value
from .tensors import NUMPY_TYPES

PLACEHOLDER_NAMES = frozenset({"", "?", "unk", "None", "-1"})  # each use is a dim of its own


class TypeWriter:
    """Spells dims in the model's own names. A dim that cannot be said so gets a plain name.

    Without `names_inner_values`, only the model's outputs get names. tract refuses others once it is told the
    inputs' sizes, and they lead onnxruntime to a fusion that is slower than its parts.

    onnxruntime lets results share a buffer if names give them one shape, and fails if they then differ. Dims
    that it could confuse so always get names of their own, if only `unk__0`, which tract reads as unknown.
    """

    def __init__(self, main: Graph, names_inner_values: bool = True) -> None:
        self._names_inner_values = names_inner_values
        interface = (*main.proto.input, *main.proto.output)
        self._taken = {dim.dim_param for info in interface for dim in _dims(info.type)}
        self._sayable = {dim.dim_param for info in main.proto.input for dim in _dims(info.type)}
        self._plain_names = (name for n in itertools.count() if (name := f"dim_{n}") not in self._taken)
        unknown_names = (name for n in itertools.count() if (name := f"unk__{n}") not in self._taken)
        self._unknowns: dict[Dim, str] = defaultdict(unknown_names.__next__)
        self._pinned, self._has_pins = _pinned_sizes(main.knowledge), main.knowledge.has_pins
        results = _arrays(value for node in main.walk() for value in node.outputs)
        declared = main.knowledge.names
        reused = reused_names({shape for _, shape in results}, declared)
        self._declared = {dim: name for dim, name in declared.items() if name not in reused}
        self._confused = confused_dims(results, self._spelled) if names_inner_values else set()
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
        if not names_inner_values:
            self._confused = _confused_by_inference(main, dict(self._sources(main))) | _cut_at_opset_10(main)

    def _sources(self, main: Graph) -> Iterator[tuple[Value, TypeProto]]:
        """The written types from which a runtime passes names on: of inputs, and of outputs that nodes read."""
        yield from ((value, value.declared.type) for value in main.inputs if value.declared)
        read = {value for node in main.walk() for value in node.inputs}
        for info, value in zip(main.declared_outputs, main.outputs):
            if value in read:
                self._describe_output(written := ValueInfoProto(type=info.type), value.facts)
                yield value, written.type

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
        """Whether a pin makes the dim a number, or the name is that of axes which all have other sizes."""
        if self._has_pins:
            return isinstance(size, int)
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
                        shape.dim.add(dim_param=self._unknowns[size] if size in self._confused else None)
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
            spelled = self._spelled(dim, is_plain=dim in self._confused and self._names_inner_values)
            name = self._names[dim] = spelled or next(self._plain_names)
        return name

    def _spelled(self, dim: Dim, is_plain: bool = False) -> str | None:
        """In the names that the inputs give its axes, or plainly in those of its symbols."""
        named = dim if is_plain else as_named(dim, self._declared)
        if isinstance(named, int) or any(part.name not in self._sayable for part in named.symbols):
            return None
        return spell(named)


def _arrays(values: Iterable[Value]) -> set[tuple[int, Shape]]:
    """Their item sizes and shapes, with those of the float32 copies in which onnxruntime computes float16."""
    types = {value.facts[:2] for value in values}
    types |= {(TensorProto.FLOAT, shape) for dtype, shape in types if dtype == TensorProto.FLOAT16}
    return {(NUMPY_TYPES[dtype].itemsize, shape) for dtype, shape in types if dtype in NUMPY_TYPES and shape}


def _confused_by_inference(main: Graph, sources: Mapping[Value, TypeProto]) -> set[Size]:
    """Under the names that a runtime passes on itself, which the original's computed Reshapes may have hidden."""
    by_name: dict[str, set[Size]] = {}
    sizes_in_order: list[Size] = []
    for value, declared in sources.items():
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
    firsts = {alike[size]: size for size in reversed(sizes_in_order)}  # one of each group needs no name
    return confused_dims(_arrays(_inferable(main, sources)), alike.get) - set(firsts.values())


def _cut_at_opset_10(main: Graph) -> set[Size]:
    """There, onnx's inference gives an axis that Slice shortens the name that it had before."""
    slices = (node for node in main.walk() if node.op == "Slice" and node.operator.opset == 10)
    pairs = (
        pair for node in slices for pair in zip(node.inputs[0].facts.shape or (), node.out.facts.shape or ())
    )
    return {after for before, after in pairs if isinstance(before, Dim) and after != before}


def _inferable(main: Graph, sources: Container[Value]) -> Iterator[Value]:
    """The results but those with a dim that only comes from the limits of a Slice, which no runtime follows."""
    hidden: dict[Value, set[Dim]] = {}
    for node in main.walk():
        operands = [value for value in node.inputs[: 1 if node.op == "Slice" else None] if value is not None]
        is_doubtful = node.op == "Slice" or (
            not node.subgraphs and any(value in hidden for value in operands)
        )
        for value in node.outputs:
            dims = (
                {size for size in value.facts.shape or () if isinstance(size, Dim)} if is_doubtful else set()
            )
            for operand in operands if dims else ():
                dims -= {*(operand.facts.shape or ()), *(operand.facts.contents or ())} - hidden.get(
                    operand, set()
                )
            if dims and value not in sources:
                hidden[value] = dims
            else:
                yield value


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
