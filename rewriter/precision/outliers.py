"""Outlying channels, which would take the whole range of an integer from the others.

A norm's gain tells which channels are large without any data. Moving a part of it into the weights evens them
out at no cost. Where activations are quantized too, a rotation or a scale for each row deals with the rest.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..graph.facts import FLOAT
from ..graph.nodes import Node, Value
from ..operators import VIEWS
from ..patterns.builder import op
from .splicing import Splicer
from .weights import Weight

# The places of the operands that scale and shift a norm's result.
_GAINS = {
    "LayerNormalization": (1, 2),
    "RMSNormalization": (1,),
    "SimplifiedLayerNormalization": (1,),
    "SkipLayerNormalization": (2, 3),
    "SkipSimplifiedLayerNormalization": (2,),
}
_MAX_FACTOR = 16


def is_normalized(x: Value) -> bool:
    """Whether all rows are of about one size, since a norm made them."""
    node = _maker(x)
    for _ in range(2):  # the shift and the gain of a norm that is spelled out
        if node and node.op in ("Add", "Mul") and any(value.is_constant for value in node.inputs):
            node = _maker(node.inputs[node.inputs[0].is_constant])
    if node and node.op in ("Div", "Mul"):
        return any(
            value.facts.shape and value.shape[-1] == 1 and not value.is_constant for value in node.inputs
        )
    return node is not None and _name(node) in _GAINS


def is_averaged(x: Value) -> bool:
    """Whether attention made it, which leaves no row far larger than the others."""
    node = _maker(x)
    return node is not None and (
        node.op.endswith("Attention") or (node.op == "MatMul" and not any(v.is_constant for v in node.inputs))
    )


def balance(splicer: Splicer, weights: Sequence[Weight], row_norms: Mapping[Weight, np.ndarray]) -> None:
    """Give factors to the weights whose products all read norms of one gain, and put them into that gain."""
    families: dict[tuple[Value, ...], list[Weight]] = {}
    for weight in weights:
        gains = {_gain(product) for product in weight.products}
        if len(gains) == 1 and (gain := gains.pop()):
            families.setdefault(gain, []).append(weight)
    for gain, family in families.items():
        products = {product for weight in family for product in weight.products}
        inputs = dict.fromkeys(product.inputs[0] for weight in family for product in weight.products)
        if any(user not in products or index for x in inputs for user, index in x.uses):
            continue
        factors = _factors(gain, np.sqrt(sum(row_norms[weight] ** 2 for weight in family)))
        if factors is not None:
            for weight in family:
                weight.factors = factors
            for x in inputs:
                _scale(splicer, x.producer, gain, factors)


def _factors(gain: Sequence[Value], row_norms: np.ndarray) -> np.ndarray | None:
    """The error of a product is least if each channel is as large in the input as in the weights."""
    sizes = np.sqrt(sum(value.array.astype(np.float64) ** 2 for value in gain))
    with np.errstate(all="ignore"):
        factors = np.sqrt((row_norms + 0.01 * row_norms.mean()) / (sizes + 0.05 * sizes.mean()))
        factors = (factors / np.median(factors)).clip(1 / _MAX_FACTOR, _MAX_FACTOR)
    return factors.astype(np.float32) if np.isfinite(factors).all() else None


def _gain(product: Node) -> tuple[Value, ...]:
    """The constant vectors that scale and shift the product's input, if that is all there is to it."""
    x = product.inputs[0]
    node = x.node
    if node is None or x is not node.out or x.dtype != FLOAT or product.attrs.get("transA"):
        return ()
    places = (int(node.inputs[1].is_constant),) if node.op == "Mul" else _GAINS.get(_name(node), ())
    vectors = tuple(filter(None, map(node.operand, places)))
    channels = x.facts.shape[-1:] if x.facts.shape else None
    is_plain = all(v.is_constant and v.dtype == FLOAT and v.shape == channels for v in vectors)
    return vectors if is_plain else ()


def _scale(splicer: Splicer, norm: Node, gain: Sequence[Value], factors: np.ndarray) -> None:
    places = (int(norm.inputs[1].is_constant),) if norm.op == "Mul" else _GAINS[_name(norm)]
    for place, vector in zip(places, gain):
        scaled = op.constant(vector.array * factors)
        scaled.name = scaled.name or vector.name
        splicer.editor.set_operand(norm, place, scaled)


def _maker(x: Value) -> Node | None:
    node = x.node
    while node is not None and node.op in (*VIEWS, "Cast", "Gather", "Slice", "Transpose"):
        node = node.inputs[0].node
    return node


def _name(node: Node) -> str:
    return node.op.removeprefix("com.microsoft").removeprefix("::")
