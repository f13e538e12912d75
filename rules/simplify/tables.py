"""Arithmetic on rows that were looked up in a small table."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from rewriter import Constant, Node, Phase, Value, need, op, product, reshape, rule, static

from ..analysis.observers import need_no_last_bit

_ARITHMETIC = frozenset("Abs Add Div Erf Exp Mul Neg Pow Relu Sigmoid Sqrt Sub Tanh".split())
_MAX_ELEMENTS = 1 << 17  # which the engine is sure to fold
_MAX_NODES = 16


@rule("Gather(table, indices, axis=0)", group="gathers", phase=Phase.POLISH)
def compute_on_table(table: Constant, indices: Value, out: Value) -> dict[Value, Value] | None:
    """What is computed from looked-up rows and constants alone is computed once, on the table."""
    if table.dtype != TensorProto.FLOAT or table.is_shared or not (nodes := _run_from(out, table.rank - 1)):
        return None
    need(static(product(table.shape)) <= _MAX_ELEMENTS, "the table is large")
    need(np.isfinite(table.array).all(), "the table is not finite")
    need_no_last_bit(end := nodes[-1].out)
    tables = {out: table}
    for node in nodes:
        operands = (tables.get(x) or reshape(x, x.shape[max(x.rank - table.rank, 0) :]) for x in node.inputs)
        tables[node.out] = op.like(node, *operands)
    return {end: op.Gather(tables[end], indices, axis=0)}


def _run_from(rows: Value, row_rank: int) -> list[Node]:
    """The longest run of arithmetic on the rows of which only the last result is needed, in its order."""

    def is_alike_for_all_rows(x: Value) -> bool:
        return x.is_constant and all(size == 1 for size in x.shape[: max(x.rank - row_rank, 0)])

    values, count = [rows], 0
    nodes: list[Node] = []
    for value in values:
        for node in value.users:
            is_fed = all(x in values or (x is not None and is_alike_for_all_rows(x)) for x in node.inputs)
            is_new = node.op in _ARITHMETIC and node not in nodes and node.graph is rows.producer.graph
            if is_new and is_fed and len(nodes) < _MAX_NODES and node.out.shape == rows.shape:
                nodes.append(node)
                values.append(node.out)
                if all(user in nodes for earlier in values[:-1] for user in earlier.users):
                    count = len(nodes)
    return nodes[:count]
