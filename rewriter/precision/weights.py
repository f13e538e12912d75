"""Finds the stored matrices, and the products and lookups that read them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto

from ..graph.facts import FLOAT
from ..graph.nodes import Graph, Node, Value

# Below these sizes the scales and the extra nodes cost more than the integers save.
MIN_SIZE = 1025
MIN_SIDE = 16


@dataclass(eq=False)
class Weight:
    """A matrix that is quantized once for all of its readers, in whichever graph they stand."""

    value: Value
    is_transposed: bool = False  # it is stored with a row for each result of a product, as tables are
    products: list[Node] = field(default_factory=list)
    lookups: list[Node] = field(default_factory=list)
    others: list[Node] = field(default_factory=list)  # readers that need the floats
    is_captured: bool = False  # a product in a subgraph reads it
    bits: int = 0  # 0 while it stays as it is
    factors: np.ndarray | None = None  # by which the products' inputs are multiplied
    is_rotated: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The channels that a product sums over, and those that it gives."""
        assert self.value.tensor is not None
        first, second = self.value.tensor.shape
        return (second, first) if self.is_transposed else (first, second)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def readers(self) -> list[Node]:
        return [*self.products, *self.lookups, *self.others]

    def matrix(self) -> np.ndarray:
        """The data, in `shape`."""
        return self.value.array.T if self.is_transposed else self.value.array


def large_constants(graph: Graph) -> list[Value]:
    """The floats with several axes that are worth quantizing, in the order of their first use."""
    found = dict.fromkeys(x for node in graph.walk() for x in node.inputs if x and x.tensor and x.is_float)
    return [x for x in found if x.tensor.size >= MIN_SIZE and sum(size > 1 for size in x.shape) > 1]


def is_quantizable(value: Value) -> bool:
    return value.rank == 2 and value.dtype in (FLOAT, TensorProto.FLOAT16)


def weight_of(value: Value) -> Weight:
    weight, sides = Weight(value), []
    for node, index, is_transposed in _readings(value):
        if node.is_faulty:  # in a branch that is never taken
            weight.others.append(node)
        elif _is_lookup(node, index) and not is_transposed:
            weight.lookups.append(node)
            sides.append(True)
        elif node.op in ("Gemm", "MatMul") and index == 1 and node.inputs[0].dtype:
            weight.products.append(node)
            sides.append(is_transposed != bool(node.attrs.get("transB")))
        else:
            weight.others.append(node)
    if len(set(sides)) > 1:  # the scales can run along only one axis
        return Weight(value, others=weight.readers)
    weight.is_transposed = any(sides)
    weight.is_captured = any(node.graph and node.graph.outer for node in weight.products)
    return weight


def tie(weights: list[Weight]) -> list[Weight]:
    """Joins a table with an output head that the exporter stored as a transposed copy."""
    tables = [weight for weight in weights if weight.lookups and not weight.others]
    copies = set()
    for head in (
        weight for weight in weights if weight.products and not weight.lookups and not weight.others
    ):
        for table in tables:
            is_alike = (table.shape, table.value.dtype) == (head.shape, head.value.dtype)
            if is_alike and np.array_equal(table.matrix()[:, 0], head.matrix()[:, 0]):
                if np.array_equal(table.matrix(), head.matrix()):
                    table.products += head.products
                    table.is_captured |= head.is_captured
                    copies.add(head)
                    break
    return [weight for weight in weights if weight not in copies]


def _readings(value: Value, is_transposed: bool = False) -> Iterator[tuple[Node, int, bool]]:
    for node, index in value.uses:
        if node.op == "Transpose" and node.attrs.get("perm", (1, 0)) == (1, 0):
            yield from _readings(node.out, not is_transposed)
        else:
            yield node, index, is_transposed


def _is_lookup(node: Node, index: int) -> bool:
    is_gather = node.op == "Gather" and index == 0 and node.attrs["axis"] in (0, -2)
    return is_gather and node.inputs[1].facts.shape is not None
