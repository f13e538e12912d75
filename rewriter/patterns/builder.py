"""`op`, with which a rule describes its replacement. Nothing changes until the engine commits it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, defs

from ..dims import Dim, Size
from ..errors import InvalidModelError, suggest
from ..graph.facts import FLOAT, INT32, INT64, INTEGER_RANGES
from ..graph.model import NEWEST_OPSET, default_domain
from ..graph.nodes import Declined, Graph, Node, Value
from ..graph.tensors import NUMPY_TYPES, ArrayTensor, LazyTensor, Tensor
from ..operators import Operator, is_standard, operand_attributes, schema_of, split_key
from ..targets import Target
from .rule import DoubtfulReplacement, FaultyReplacement
from .site import ACTIVE_SITE, DRAFT

UNDERFLOW = 2.0**-8  # a relative error that rounding gives only to a subnormal number
EAGER_BYTES = 1 << 14  # a computed constant up to this size is kept in memory, wherever its sources are


class Domain:
    """Builds nodes as `op` does. Results that no inference describes take the facts of what they replace."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(op.node, f"{self._name}::{name}")


class Builder:
    """`op.Add(x, 1)` is a new node, spelled for the model's opset. The rule declines if that cannot be done.

    Operands may be values, None, numbers, dims, or lists or arrays of them. Attributes are keywords, and
    `outputs=3` asks for a list of three results.
    """

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if not defs.has(name):
            known = {schema.name for schema in defs.get_all_schemas() if not schema.domain}
            raise AttributeError(
                f"There is no operator {name!r}. {suggest(name, known).partition(' Known:')[0]}"
            )
        build = self.__dict__[name] = functools.partial(self.node, name)
        return build

    def domain(self, name: str, version: int | None = None) -> Domain:
        """Another domain's operators, as in `op.domain("acme").Swish(x)`.

        The model imports the domain at `version`, or else at the target's version or at 1. The rule declines
        if it has another one.
        """
        if not default_domain(name):
            raise ValueError("The default domain's operators are `op.Relu` and so on.")
        imported = ACTIVE_SITE.get().model.opsets.setdefault(
            name, version or self.target.domains.get(name, 1)
        )
        if version not in (None, imported):
            raise Declined(f"the model imports version {imported} of {name!r}, not {version}")
        return Domain(name)

    @property
    def opset(self) -> int:
        """The model's version of the default domain."""
        return ACTIVE_SITE.get().model.opset

    @property
    def target(self) -> Target:
        """Where the model is going."""
        return ACTIVE_SITE.get().model.target

    def has(self, key: str) -> bool:
        """Whether the model's opset has this operator, and the target welcomes it."""
        if not self.target.welcomes(key, self.opset):
            return False
        schema = schema_of(key, self.opset)
        return not is_standard(key) or (schema is not None and not schema.source.deprecated)

    def is_available(self, value: Value) -> bool:
        """Whether a value is computed ahead of the rule's node, so that a replacement may read it."""
        return ACTIVE_SITE.get().is_available(value)

    def node(self, key: str, /, *operands: Any, outputs: int | None = None, **attributes: Any) -> Any:
        """A node whose operator is given as text, as in `op.node(old.op, x, **old.attrs)`."""
        operator = _operator(key, attributes)
        results = draft(operator, _operand_values(operator, operands), outputs or 1).outputs
        return results[0] if outputs is None else results

    def like(self, node: Node, *operands: Any) -> Any:
        """The same operator and attributes on other operands. A list if it has several results."""
        if node.subgraphs:
            raise Declined("a node with subgraphs cannot be copied")
        results = draft(node.operator, _operand_values(node.operator, operands), len(node.outputs)).outputs
        return results[0] if len(results) == 1 else results

    def constant(self, data: Any, dtype: int | None = None) -> Value:
        """A constant. The rule declines if `dtype`, an ONNX element type, cannot hold the data."""
        array = np.asarray(data)
        return ACTIVE_SITE.get().model.constants.add(
            ArrayTensor(array if dtype is None else _narrowed(array, dtype))
        )

    def computed(
        self, function: Callable[..., np.ndarray], *sources: Value, dtype: int | None = None
    ) -> Value:
        """The constant that `function` makes of the sources' arrays, in `dtype` or else the first one's type.

        Use it for weights: if they are on disk, the result is not kept but computed again while saving.
        """
        tensors = [source.tensor for source in sources if source.tensor is not None]
        if len(tensors) < len(sources):
            raise Declined("a value is not a constant")
        result_type = dtype or sources[0].dtype

        def compute() -> np.ndarray:
            with np.errstate(all="ignore"):
                return _narrowed(np.asarray(function(*(tensor.array() for tensor in tensors))), result_type)

        result: Tensor = ArrayTensor(compute())
        if result.nbytes > EAGER_BYTES:
            result = LazyTensor.in_place_of(result, compute, tensors)
        return ACTIVE_SITE.get().model.constants.add(result)

    def integers(self, contents: Size | Sequence[Size], dtype: int = INT64) -> Value:
        """A scalar or a vector of dims. The engine computes each once, as cheaply as it can."""
        if isinstance(contents, int | Dim):
            return ACTIVE_SITE.get().integers(dtype, (), (contents,))
        return ACTIVE_SITE.get().integers(dtype, (len(contents),), tuple(contents))

    def inline(self, body: Graph, *arguments: Value) -> list[Value]:
        """The outputs of a copy of a subgraph that is given these inputs."""
        if body.opaque:
            raise Declined("the subgraph has stored tensors that cannot be moved")
        copies: dict[Value | None, Value | None] = dict(zip(body.inputs, arguments, strict=True))
        for node in body.nodes:
            if node.graph is not None:
                if node.subgraphs or node.is_faulty or "anchors" in node.attrs:
                    raise Declined("the subgraph cannot be copied")
                copy = draft(
                    node.operator, [copies.get(value, value) for value in node.inputs], len(node.outputs)
                )
                for old, new in zip(node.outputs, copy.outputs):
                    copies[old], new.declared = new, old.declared
                    new.name = "" if old.name == "" else None
        return [copies.get(value) or value for value in body.outputs]


op = Builder()


def draft(operator: Operator, inputs: list[Value | None], output_count: int) -> Node:
    """A node with facts on its results, which is not yet a user of its operands."""
    if operator.as_attributes:
        if len(inputs) > 1 + len(operator.as_attributes):
            raise Declined(f"{operator.key} has no such operand at opset {operator.opset}")
        if any(value is not None and value.tensor is None for value in inputs[1:]):
            raise Declined(f"{operator.key} needs constant operands at opset {operator.opset}")
    node = Node(operator, inputs)
    node.stamp, node.outputs = DRAFT, [Value(None, node) for _ in range(output_count)]
    try:
        results = ACTIVE_SITE.get().tracker.derive(node)
    except InvalidModelError as error:
        raise _refusal(node, f"the replacement is not valid: {error}") from None
    if node.is_faulty:
        raise _refusal(node, f"the new {operator.key} could not run")
    for value, facts in zip(node.outputs, results):
        value.facts = facts
    if operator.opset < 8 and node.op in ("Max", "Mean", "Min", "Sum"):
        if any(x.facts.shape != node.out.shape for x in node.inputs):
            raise Declined(f"{node.op} does not broadcast before opset 8")
    return node


def _refusal(node: Node, reason: str) -> Declined:
    """What another opset would take is no slip of the rule's."""
    key, dtypes = node.op, [value and value.dtype for value in node.inputs]
    newest = Operator(key, NEWEST_OPSET, schema_of(key, NEWEST_OPSET), node.operator.given)
    here, there = (each.objection(len(node.outputs), *dtypes) for each in (node.operator, newest))
    return Declined(reason) if here and not there else DoubtfulReplacement(reason)


def _ever_has_attribute(key: str, name: str) -> bool:
    schemas = (schema_of(key, opset) for opset in range(1, NEWEST_OPSET + 1))
    return any(schema is not None and name in schema.attribute_types for schema in schemas)


def _operator(key: str, attributes: Mapping[str, Any]) -> Operator:
    model = ACTIVE_SITE.get().model
    if not attributes and (operator := model.built_operators.get((key, "{}"))) is not None:
        return operator
    plain = {name: _plain_attribute(value) for name, value in attributes.items() if value is not None}
    memo_key = (key, repr(plain)) if not any(isinstance(value, Tensor) for value in plain.values()) else None
    if (operator := model.built_operators.get(memo_key)) is not None:
        return operator
    if "::" in key:
        domain = split_key(key)[0]  # the writer drops an import that no node uses
        model.opsets.setdefault(domain, model.target.domains.get(domain, 1))
    else:
        schema = schema_of(key, model.opset)
        if schema is None or schema.source.deprecated:
            raise Declined(f"opset {model.opset} has no {key}")
        for name, value in plain.items():
            if name not in schema.attribute_types or name in operand_attributes(key, model.opset):
                if not _ever_has_attribute(key, name):
                    hint = suggest(name, schema.attribute_types)
                    raise FaultyReplacement(f"{key} has no attribute {name!r}. {hint}".rstrip(". "))
                raise Declined(f"{key} has no attribute {name!r} at opset {model.opset}")
            if schema.attribute_types[name] == AttributeProto.FLOAT:
                plain[name] = float(_narrowed(np.array(value), FLOAT))
    operator = model.operator(key, plain)
    if memo_key is not None:
        model.built_operators[memo_key] = operator
    return operator


def _plain_attribute(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return ArrayTensor(value)
    if isinstance(value, list | tuple | range):
        return tuple(map(_plain_attribute, value))
    if isinstance(value, Value):
        raise TypeError(f"An attribute cannot be a value ({value}). Operands are positional.")
    if isinstance(value, Dim):
        raise Declined(f"an attribute cannot be the dynamic dim {value}")
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, bool) else value


def _operand_values(operator: Operator, operands: Sequence[Any]) -> list[Value | None]:
    values = [
        operand if operand is None or isinstance(operand, Value) else _literal(operator, operands, index)
        for index, operand in enumerate(operands)
    ]
    while values and values[-1] is None:
        values.pop()
    return values


def _literal(operator: Operator, operands: Sequence[Any], index: int) -> Value:
    """A number or a list takes the type of the operands that have to share its type."""
    data, dtype = operands[index], None
    if (
        schema := schema_of(
            operator.key, max(operator.opset, 18) if operator.as_attributes else operator.opset
        )
    ) is not None:
        variable = schema.type_variable(index)
        peers = (
            x for i, x in enumerate(operands) if isinstance(x, Value) and schema.type_variable(i) == variable
        )
        if (peer := next(peers, None)) is not None and not (dtype := peer.dtype):
            raise Declined("the type of a value is unknown", peer)
    items = data if isinstance(data, list | tuple | range) else [data]
    if (dtype is None or dtype in (INT32, INT64)) and all(type(item) in (int, Dim) for item in items):
        return op.integers(data, dtype or INT64)
    if dtype is None and not isinstance(data, np.ndarray | np.generic) and np.asarray(data).dtype.kind == "f":
        dtype = FLOAT
    return op.constant(data, dtype)


def _narrowed(array: np.ndarray, dtype: int) -> np.ndarray:
    if array.dtype == NUMPY_TYPES[dtype]:
        return array
    narrow = array.astype(NUMPY_TYPES[dtype])
    if dtype in INTEGER_RANGES:
        fits = np.array_equal(narrow, array)
    else:
        fits = (finite := np.isfinite(narrow)).all() or np.array_equal(finite, np.isfinite(array))
        if narrow.size == 1 and array.dtype.kind == "f":  # a product of factors may have underflowed
            fits &= not abs(narrow.item() - array.item()) > abs(array.item()) * UNDERFLOW
    if not fits:
        raise Declined("a new constant does not fit its type")
    return narrow
