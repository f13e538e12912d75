"""Constant scales and shifts, BatchNormalization among them, fold into the weights on either side."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import TensorProto

from rewriter import Constant, Declined, Node, Phase, Unshared, Value, need, op, rule

from ..analysis.absorption import RECTIFIERS, TAKE_A_FACTOR, TAKE_A_SHIFT, absorbed, across_split
from ..analysis.affine import ONE, STEPS, ZERO, Affine, is_moderate, largest, smallest, step_of
from ..analysis.cuts import LAYOUTS, before_layouts
from ..analysis.formulas import other_operand, sole_user
from ..analysis.layers import LINEAR_LAYERS, Plan, is_padded, with_affine_before
from ..analysis.observers import need_no_last_bit

STEP_PATTERNS = (
    "(Mul | Div | Add | Sub)(x, constant)",
    "Sub(constant, x)",
    "BatchNormalization(x, constant, *_)",
    "Neg(x)",
)
PASS_A_SHIFT = LAYOUTS | set(LINEAR_LAYERS)
PASS_A_FACTOR = PASS_A_SHIFT | RECTIFIERS
MAX_PASSED = 3  # operators between a factor and the layers that take it in


@rule(*STEP_PATTERNS, phase=Phase.POLISH)
def fold_into_earlier_weights(x: Unshared, constant: Constant | None, out: Value) -> Value:
    """A constant scale or shift folds into the weights or constants ahead of it, through linear operators."""
    need(out.op != "Add" or x.op != "MatMul", "a MatMul has no bias")
    need(
        x.op in (TAKE_A_SHIFT if out.op in ("Add", "Sub") else TAKE_A_FACTOR), "nothing ahead can take it in"
    )
    need(not _meets_another_factor(out), "two factors are joined first")
    affine = _affine_of(out)
    if out.op == "BatchNormalization" and before_layouts(x).op == "MatMul":
        shift = affine._replace(scale=ONE)
        return shift.apply(absorbed(x, affine._replace(shift=ZERO))())
    plan = absorbed(x, affine)
    _need_foldable(affine, out)
    return plan()


@rule("Split(x, *_)", phase=Phase.POLISH)
def fold_across_split(x: Unshared, outs: list[Value]) -> dict[Value, Value]:
    """Scales and shifts of some pieces of a Split fold into the weights ahead of it."""
    split, ends, affines = outs[0].producer, {}, {}
    for piece in outs:
        user = sole_user(piece, *STEPS)
        if user is not None and user.graph is split.graph and (step := step_of(user)) is not None:
            _need_foldable(step[1], user.out)
            ends[piece], affines[piece] = user.out, step[1]
    need(affines, "no piece is scaled or shifted")
    whole = absorbed(x, across_split(split, affines))()
    pieces = op.node("Split", whole, *split.inputs[1:], outputs=len(outs), **split.attrs)
    return {ends.get(old, old): new for old, new in zip(outs, pieces)}


@rule(
    "MatMul(other, step := (Mul | Div)(_, constant))",  # first, since the right side may be a long cache
    "MatMul(step := (Mul | Div)(_, constant), other)",
    phase=Phase.POLISH,
)
def fold_across_product(step: Unshared, constant: float, other: Value, out: Value) -> Value:
    """A scalar factor that one side of a MatMul cannot take in folds into the other side."""
    need(other is not step and not _ends_composite(step), "runtimes recognise the factor where it is")
    x, affine = step_of(step.producer) or (None, Affine())
    need(x and x.op != "Split", "it is not a finite factor, or is on its way across a Split")
    affine.need_movable(out.dtype)
    need_no_last_bit(out)
    new = absorbed(other, affine, depth=1)()
    return op.MatMul(x, new) if out.producer.inputs[0] is step else op.MatMul(new, x)


@rule(*STEP_PATTERNS, phase=Phase.POLISH)
def fold_into_later_weights(x: Value, constant: Constant | None, out: Value) -> dict[Value, Value]:
    """A constant scale or shift folds into the convolutions and matrix products that it feeds."""
    passable = PASS_A_FACTOR if out.op in ("Mul", "Div", "Neg") else PASS_A_SHIFT
    need(passable.issuperset([user.op for user in out.users]), "it feeds something else")
    need(not _ends_composite(out), "runtimes recognise the constant where it is")
    affine = _affine_of(out)
    affine.need_movable(out.dtype)
    if affine.shifts and _meets_padding(out):
        x, affine = _shifted_first(x, affine)
    affine.need_small_shift(x)
    return {old: plan() for old, plan in list(_later_layers(out, x, affine))}


def _affine_of(out: Value) -> Affine:
    if (step := step_of(out.producer)) is None:
        raise Declined("the constant is not finite, or not along one axis")
    return step[1]


def _need_foldable(affine: Affine, out: Value) -> None:
    """A layer's result may overflow where a fraction of it would not. BatchNormalization knows its range."""
    if out.op == "BatchNormalization":
        return
    need(is_moderate(largest(affine.scale)), "the factor could hide an overflow")
    need(out.dtype != TensorProto.FLOAT16 or smallest(affine.scale) >= 1, "the factor could hide an overflow")
    need_no_last_bit(out)


def _ends_composite(value: Value) -> bool:
    """Whether this is the scale or bias of a spelled-out normalization of rows, or the half of a Gelu."""
    operands = [value]
    for _ in range(3):
        nodes = (value.producer for value in operands if value.op in ("Add", "Mul", "Div"))
        operands = [operand for node in nodes for operand in node.inputs if not operand.is_shared]
        if any(x.op in ("Erf", "Tanh") or (x.op == "Sqrt" and x.shape[-1:] == (1,)) for x in operands):
            return True
    return False


def _meets_another_factor(value: Value) -> bool:
    """Whether a scalar factor will join a later one, or that of a product's other side. Weights then change once."""
    if value.dtype != TensorProto.FLOAT or not _is_scalar_factor(value):
        return False
    if product := sole_user(value, "MatMul"):
        other = other_operand(product, value)
        return other is not value and not other.is_shared and _is_scalar_factor(other)
    while (user := sole_user(value, *LAYOUTS, "Mul", "Div")) and user.op in LAYOUTS:
        value = user.out
    return user is not None and user.graph is value.producer.graph and _is_scalar_factor(user.out)


def _is_scalar_factor(value: Value) -> bool:
    step = step_of(value.producer) if value.op in ("Mul", "Div") else None
    return step is not None and step[1].axis is None


def _meets_padding(value: Value, depth: int = 0) -> bool:
    return any(
        _meets_padding(user.out, depth + 1) if user.op in LAYOUTS and depth < MAX_PASSED else is_padded(user)
        for user in value.users
    )


def _shifted_first(x: Value, shift: Affine) -> tuple[Value, Affine]:
    """Padding keeps a shift out of a Conv, but a scale ahead of the shift can still pass."""
    step = None if x.is_shared else step_of(x.producer)
    if step is None or step[1].shifts or shift.scales:
        raise Declined("the borders would not be shifted")
    source, scale = step
    scale.need_movable(x.dtype)
    total = scale.then(shift, x.dtype)
    return Affine(ONE, total.shift / total.scale, total.axis).apply(source), scale


def _later_layers(old: Value, new: Value, affine: Affine, depth: int = 0) -> Iterator[tuple[Value, Plan]]:
    """For each layer that `old` feeds, a plan to feed it `new`, which lacks the scale and shift."""
    for user in old.users:
        is_data = user.graph is old.producer.graph and user.inputs[0] is old and user.inputs.count(old) == 1
        need(is_data and len(user.outputs) == 1, "it feeds something else")
        if user.op in LINEAR_LAYERS:
            need(not affine.shifts or user.op != "MatMul" or _has_bias(user), "the MatMul has no bias")
            need_no_last_bit(user.out)
            yield user.out, with_affine_before(user, new, affine)
        else:
            need(depth < MAX_PASSED, "the layers are too far away")
            if user.op not in LAYOUTS:
                need(user.op in RECTIFIERS, "it feeds something else")
                need(
                    affine.axis is None and not affine.shifts and affine.scale > 0, "it is no positive factor"
                )
            passed = op.like(user, new, *user.inputs[1:])
            yield from _later_layers(user.out, passed, affine.behind(user), depth + 1)


def _has_bias(product: Node) -> bool:
    step = step_of(sole_user(product.out, "Add"))
    return step is not None and step[1].axis in (None, -1)
