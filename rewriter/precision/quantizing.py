"""Decides the width of each weight, and rewrites the nodes that read it."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable

import numpy as np

from ..graph.facts import FLOAT
from ..graph.nodes import Node, Value
from ..patterns.builder import op
from .kernels import layout_for, levelled, looked_up, multiplied, rotated
from .outliers import balance, is_averaged, is_normalized
from .plan import KEPT, SENSITIVE, Outcome, Plan, key
from .rounding import BLOCK, MIXED, rotation, typical_error
from .splicing import Splicer, name_of
from .storing import Layout, Store
from .weights import MIN_SIDE, Weight, is_quantizable, large_constants, tie, weight_of

# A weight of normal numbers loses 0.01 in int8 and 0.08 in int4.
MAX_TYPICAL_ERROR = 0.25
SMALL_TABLE = 32  # times smaller than the largest
SMALL_SHARE = 0.08  # of all products' weights
_SAMPLED_COLUMNS = 32


def quantize(splicer: Splicer, plan: Plan, on_progress: Callable[[int, int], None]) -> Outcome:
    outcome, constants = Outcome(), large_constants(splicer.model.graph)
    for value in constants:
        if not is_quantizable(value):
            _leave(outcome, [user for user, _ in value.uses], _why_no_product(value))
    weights = tie([weight_of(value) for value in constants if is_quantizable(value)])
    largest_table = max((weight.size for weight in weights if weight.lookups), default=0)
    row_norms: dict[Weight, np.ndarray] = {}
    small = _largest_small_size(weights)
    for weight in weights:
        if (why := _why_float(weight, plan, largest_table)) is None:
            why = _choose_bits(weight, plan, small, row_norms)
        _leave(outcome, weight.readers, why)
    weights = [weight for weight in weights if weight.bits]
    outcome.narrowed = [key(weight.readers[0]) for weight in weights]
    for weight in weights:
        weight.is_rotated = _is_worth_rotating(weight)
    balance(splicer, weights, row_norms)
    rewriter = _Rewriter(splicer, Store(splicer.model, on_progress))
    by_reader = {node: weight for weight in weights for node in weight.readers}
    for node in list(splicer.model.graph.walk()):
        if node in by_reader:
            with splicer.inside(node):
                rewriter.rewrite(node, by_reader[node])
    return outcome


def _leave(outcome: Outcome, nodes: list[Node], why: str | None) -> None:
    outcome.left_wide.update((node.label, why) for node in nodes if why and node.outputs)


def _why_no_product(value: Value) -> str | None:
    """None for what is no layer's weight, such as a table of positions that is added."""
    users = {user.op for user, _ in value.uses}
    if users & {"Conv", "ConvTranspose"}:
        return "a convolution gets slower unless a static quantizer has calibrated it"
    is_layer = users & {"Einsum", "Gemm", "GRU", "LSTM", "MatMul", "RNN"}
    return "only float32 and float16 matrices in MatMul, Gemm and Gather are quantized" if is_layer else None


def _why_float(weight: Weight, plan: Plan, largest_table: int) -> str | None:
    """The reason to leave it as it is, without a look at the data. "" is one that is not worth telling."""
    if any(key(node) in plan.kept for node in weight.readers):
        return KEPT
    if weight.others:
        is_layer = any(node.op in ("Einsum", "Gemm", "MatMul") for node in weight.readers) or weight.lookups
        return "its weight is also read in a way that has no quantized form" if is_layer else ""
    if min(weight.shape) < MIN_SIDE:
        return "it is too narrow to gain"
    if not weight.products and weight.size * SMALL_TABLE < largest_table:
        return "its table is too small to be worth the error"
    return None


def _largest_small_size(weights: list[Weight]) -> int:
    """A small layer adds as much error as a large one, so bits are best spent there: on grouped keys and values."""
    counts = Counter(weight.size for weight in weights if weight.products and not weight.lookups)
    allowed, found = SMALL_SHARE * sum(counts.elements()), 0
    for size in sorted(counts):
        allowed -= size * counts[size]
        found = size if allowed >= 0 else found
    return found


def _choose_bits(weight: Weight, plan: Plan, small: int, row_norms: dict[Weight, np.ndarray]) -> str | None:
    """Sets the bits. Returns why they are more than was asked for, if they are."""
    widths = [4, 8] if plan.precision == "int4" else [8]
    steps = plan.widened[key(weight.readers[0])]
    widths, why = widths[steps:], SENSITIVE if steps else None
    if 4 in widths and weight.lookups and (weight.products or weight.shape[0] % BLOCK):
        widths, why = [8], "the output head shares its table" if weight.products else "its rows are uneven"
    elif 4 in widths and weight.products and weight.size <= small:
        widths, why = [8], "int4 would save little in so small a layer"
    matrix = weight.matrix()
    with np.errstate(all="ignore"):
        row_norms[weight] = np.sqrt(np.einsum("kn,kn->k", matrix, matrix, dtype=np.float32))
    if not np.isfinite(row_norms[weight]).all():
        return "its weight has NaN, infinity or huge numbers"
    sample = matrix[:, :: max(matrix.shape[1] // _SAMPLED_COLUMNS, 1)].astype(np.float32)
    for bits in widths:
        if typical_error(sample, bits) <= MAX_TYPICAL_ERROR:
            weight.bits = bits
            return why and f"{why}, so it is int8"
        why = "a few large weights would drown the others"
    return why


def _is_worth_rotating(weight: Weight) -> bool:
    """A rotation costs as much as some dozens of the product's columns. Products of one input share it."""
    if layout_for(weight) not in (Layout.SAFE_COLUMNS, Layout.PACKED) or weight.shape[0] % MIXED:
        return False
    inputs = [product.inputs[0] for product in weight.products]
    return weight.shape[0] >= 4 * MIXED and all(x.facts.shape and is_normalized(x) for x in inputs)


class _Rewriter:
    def __init__(self, splicer: Splicer, store: Store) -> None:
        self.splicer = splicer
        self.store = store
        self.prepared = functools.cache(_prepared)

    def rewrite(self, node: Node, weight: Weight) -> None:
        layout = layout_for(weight)
        stored = self.store.constants(weight, layout)
        if node.op == "Gather":
            y, last = looked_up(node.inputs[1], weight, layout, stored), node
        else:
            y, last = self._product(node, weight, layout, stored)
        self.splicer.replace(last, [y if node.out.dtype == FLOAT else op.Cast(y, to=node.out.dtype)])
        heir, _ = next(reversed(stored[0].uses))
        while "MatMul" not in heir.op and heir.op != "Gather":
            heir = heir.out.users[0]
        heir.name = name_of(node)

    def _product(self, node: Node, weight: Weight, layout: Layout, stored: list[Value]) -> tuple[Value, Node]:
        """The result, and the node whose result it is: the product, or the Add of its bias."""
        source, attrs = node.inputs[0], node.attrs
        is_ordinary = is_normalized(source) or is_averaged(source)
        is_levelled = layout is Layout.SAFE_COLUMNS and bool(source.facts.shape) and not is_ordinary
        x, sizes = self.prepared(
            source, node.graph, bool(attrs.get("transA")), weight.shape[0], weight.is_rotated, is_levelled
        )
        for value in (x, sizes):
            self.splicer.put_ahead(node, value)
        is_plain = sizes is None and attrs.get("alpha", 1) == 1 and attrs.get("beta", 1) == 1
        bias, last = _bias(node, weight) if is_plain and layout is Layout.SAFE_COLUMNS else (None, node)
        y = multiplied(x, weight, layout, stored, bias)
        y = y if sizes is None else op.Mul(y, sizes)
        y = y if attrs.get("alpha", 1) == 1 else op.Mul(y, attrs["alpha"])
        if bias is None and (addend := node.operand(2)) is not None and attrs["beta"]:
            addend = _as_float(addend)
            y = op.Add(y, addend if attrs["beta"] == 1 else op.Mul(addend, attrs["beta"]))
        return y, last


def _prepared(
    x: Value, graph: object, is_transposed: bool, channels: int, is_rotated: bool, is_levelled: bool
) -> tuple[Value, Value | None]:
    """What a kernel reads in place of `x`, and the size of each row if it was divided by that.

    All products of one graph share these.
    """
    x = op.Transpose(_as_float(x)) if is_transposed else _as_float(x)
    x = rotated(x, channels, rotation()) if is_rotated else x
    return levelled(x) if is_levelled else (x, None)


def _bias(product: Node, weight: Weight) -> tuple[Value | None, Node]:
    """The constant vector that is added to the product, and the node that adds it."""
    last, addend = product, product.operand(2)
    if addend is None and len(product.out.uses) == 1:
        ((last, index),) = product.out.uses
        addend = last.inputs[1 - index] if last.op == "Add" and last.graph is product.graph else None
    if (
        addend is not None
        and addend.is_constant
        and addend.dtype == FLOAT
        and addend.shape == weight.shape[1:]
    ):
        return addend, last
    return None, product


def _as_float(x: Value) -> Value:
    return x if x.dtype == FLOAT else op.Cast(x, to=FLOAT)
