"""Which results float16 cannot hold, as far as one node shows it."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..dims import product
from ..engine.pinned import moves_batch
from ..graph.facts import INTEGER_RANGES
from ..graph.nodes import Node, Value
from ..graph.tensors import Tensor
from ..operators import VIEWS

LARGEST = 65504
SMALLEST = 2.0**-14  # below it, digits get lost
LARGEST_WHOLE = 2048  # above it, integers are skipped
SHORT_SUM = 64
SMALL_BASE = 32  # whose cube still fits
LAYERS = frozenset("Conv ConvTranspose Einsum Gemm GRU LSTM MatMul RNN com.microsoft::FusedMatMul".split())
_SQUASHING = frozenset("Erf HardSigmoid Sigmoid Tanh".split())
# The results of these are of ordinary size, whatever they read.
_TAMING = _SQUASHING | frozenset("Atan Cos Hardmax Log Sign Sin Softmax Softsign".split())
_MOVING = VIEWS | {"Expand", "Slice", "Tile", "Transpose"}
_MASK_OPERANDS = {
    "Attention": 3,
    "com.microsoft::Attention": 5,
    "com.microsoft::GroupQueryAttention": 10,
    "com.microsoft::MultiHeadAttention": 5,
}
_LIMITING = frozenset({"Clip", "Max", "Min"})


class Hazard(NamedTuple):
    why: str
    is_factor: bool = False  # ordinary data is ordinary again once it is multiplied by this


POSITIONS = Hazard("float16 skips integers past 2048, and these may be dims or positions", is_factor=True)
SQUARES = Hazard("a power or a sum of squares may overflow")
SUMS = Hazard("a long sum may overflow")
EXPONENTIALS = Hazard("an exponential may overflow")
TOO_LARGE = Hazard("a constant or a mask is too large for float16")
CRASH = Hazard("onnxruntime crashes on this Transpose ahead of a float16 MatMul")
TOO_SMALL = Hazard("an epsilon or a small constant would vanish")


def is_layer(node: Node) -> bool:
    """Whether it multiplies by a stored matrix."""
    return node.op in LAYERS and any(map(is_matrix, node.inputs))


def is_matrix(value: Value | None) -> bool:
    if value is not None and value.op == "Transpose":
        value = value.producer.inputs[0]
    return value is not None and value.tensor is not None and sum(n > 1 for n in value.tensor.shape) > 1


def is_masking(node: Node) -> bool:
    """Whether a Where only puts a very low score ahead of a Softmax. The lowest float16 serves as well."""
    fills = [value.scalar for value in node.inputs[1:] if value and value.is_constant]
    return (
        node.op == "Where"
        and len(fills) == 1
        and (fills[0] or 0) < -LARGEST_WHOLE
        and all(user.op == "Softmax" for user, _ in node.out.uses)
    )


def is_mask(value: Value, steps: int = 6, is_added: bool = False) -> bool:
    """Whether the value is added to scores as it is. A caller may then fill it with the lowest float32."""
    for user, index in value.uses if steps else ():
        if index == _MASK_OPERANDS.get(user.op) or (is_added and user.op == "Softmax"):
            return True
        is_sum = user.op in ("Add", "Sum") and not any(x.is_constant for x in user.inputs)
        is_sum |= user.op == "Gemm" and index == 2
        if (is_sum or user.op in _MOVING) and is_mask(user.out, steps - 1, is_added or is_sum):
            return True
    return False


class Hazards:
    """Remembers the constants' magnitudes, so that each weight is read once."""

    def __init__(self) -> None:
        self._extremes = functools.cache(_extremes)

    def of_constants(self, node: Node, constants: Sequence[Value]) -> Hazard | None:
        """What keeps the node from reading one of these in float16."""
        tensors = [value.tensor for value in constants if value.tensor is not None]
        if node.op == "ConstantOfShape" and "value" in node.attrs:
            tensors.append(node.attrs["value"])
        # A large number that is added leaves few digits to the rest, and one that multiplies may overflow.
        is_lenient = is_layer(node) or node.op in ("BatchNormalization", "Div", *_LIMITING)
        for tensor in () if is_masking(node) else tensors:
            least, most = self._extremes(tensor)
            if most > (LARGEST if is_lenient else LARGEST_WHOLE):
                return TOO_LARGE
            is_divisor = node.op == "Div" and tensor is node.inputs[1].tensor
            if 0 < (least if is_divisor else most) < SMALLEST and not (is_layer(node) and _is_bias(tensor)):
                return TOO_SMALL
        return None


def own_hazard(node: Node) -> Hazard | None:
    """Of a result whose operands are ordinary."""
    first = node.inputs[0] if node.inputs else None
    if first is None:
        return None
    if moves_batch(node.out) and any(user.op == "MatMul" for user, _ in node.out.uses):
        return CRASH
    if node.op == "Range" or (node.op in ("Cast", "CastLike") and first.dtype in INTEGER_RANGES):
        return POSITIONS if _magnitude(node.out) > LARGEST_WHOLE else None
    if node.op == "Cast":
        return TOO_LARGE if LARGEST < _magnitude(node.out) < math.inf else None
    if _is_power(node) and _magnitude(first) > SMALL_BASE:
        return None if _is_squashed(node.out) else SQUARES
    if node.op in ("Exp", "Cosh", "Sinh") or (node.op == "Pow" and not node.inputs[1].is_constant):
        return None if node.op == "Exp" and first.bounds.high <= 0 else EXPONENTIALS
    if node.op in ("ReduceL2", "ReduceSumSquare", "ReduceProd"):
        return SQUARES
    if node.op in ("CumSum", "ReduceL1", "ReduceSum"):
        return None if _is_short(node) else SUMS
    return SUMS if node.op.startswith("Scatter") and node.attrs.get("reduction", "none") != "none" else None


def passed_on(node: Node, hazards: Mapping[int, Hazard]) -> Hazard | None:
    """What is left in the result of the hazards of some operands, given by their places."""
    worst = min(hazards.values(), key=lambda hazard: hazard.is_factor)
    name = node.op.rpartition("::")[2]
    if is_layer(node):
        return hazards.get(2) if hazards.get(2) is TOO_LARGE else None  # a mask in the place of the bias
    if name in _TAMING or name.endswith(("Attention", "Normalization")):
        return None
    if node.op in _LIMITING and worst is TOO_LARGE and all(node.inputs[i].is_constant for i in hazards):
        return None  # a limit that is hardly ever reached
    if node.op in ("Div", "Mul") and TOO_LARGE in (hazards.get(0), node.op == "Mul" and hazards.get(1)):
        return TOO_LARGE  # a mask stays huge, whatever scales it
    if node.op == "Exp":
        return EXPONENTIALS
    has_data = any(x and not x.is_constant and i not in hazards for i, x in enumerate(node.inputs))
    if node.op == "Div" and 1 in hazards and not node.inputs[1].is_constant:
        is_inverse = node.inputs[0].is_constant or (0 in hazards and hazards[0].is_factor)
        return worst._replace(is_factor=True) if is_inverse else None
    if node.op == "Reciprocal" or (node.op == "Pow" and (node.inputs[1].scalar or 0) < 0):
        return worst._replace(is_factor=True)
    if node.op == "Mul" and any(
        hazard.is_factor and hazard.why != POSITIONS.why for hazard in hazards.values()
    ):
        return worst if worst.is_factor and not has_data else None  # a quotient, spelled with an inverse
    return None if node.op == "Mul" and worst.is_factor and has_data else worst


def _extremes(tensor: Tensor) -> tuple[float, float]:
    """The least magnitude but for 0, and the greatest but for infinity. Weights skip the first, which is slow."""
    array = tensor.array()
    most = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    if array.size > 1 << 16 and math.isfinite(most):
        return most, most
    sizes = np.abs(array[np.isfinite(array) & (array != 0)])
    return (float(sizes.min()), float(sizes.max())) if sizes.size else (0, 0)


def _is_bias(tensor: Tensor) -> bool:
    return len(tensor.shape) < 2


def _magnitude(value: Value) -> float:
    return max(-value.bounds.low, value.bounds.high)


def _is_power(node: Node) -> bool:
    if node.op == "Pow":
        return (node.inputs[1].scalar or 0) > 1
    return node.op == "Mul" and node.inputs[0] is node.inputs[1]


def _is_squashed(value: Value, steps: int = 6) -> bool:
    """Whether all that happens to a large value gives the same for infinity, as with the cube in Gelu."""
    if len(value.uses) != 1 or not steps:
        return False
    ((user, _),) = value.uses
    return user.op in _SQUASHING or (user.op in ("Add", "Mul") and _is_squashed(user.out, steps - 1))


def _is_short(total: Node) -> bool:
    shape, axes = total.inputs[0].facts.shape, total.operand(1)
    if shape is None or (axes is not None and axes.facts.ints is None):
        return False
    count = product([shape[axis] for axis in axes.facts.ints] if axes and axes.facts.ints else shape)
    return isinstance(count, int) and count <= SHORT_SUM
