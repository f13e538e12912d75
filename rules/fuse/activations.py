"""Activations that are spelled out become the operators that say so."""

from __future__ import annotations

import math

from onnx import TensorProto

from rewriter import Declined, Phase, Unshared, Value, need, op, rule

from ..analysis.affine import is_moderate
from ..analysis.formulas import (
    ROUNDING,
    has_terms,
    is_close,
    kept_axes,
    number_in,
    other_operand,
    polynomial_of,
    product_of,
    products_around,
    sole_user,
    times,
)
from ..analysis.observers import need_no_last_bit

TANH_FACTOR, CUBIC_FACTOR = math.sqrt(2 / math.pi), 0.044715
GELU_ARGUMENTS = {"Erf": {1: math.sqrt(0.5)}, "Tanh": {1: TANH_FACTOR, 3: TANH_FACTOR * CUBIC_FACTOR}}
LARGEST_EXPONENT: dict[int, int] = {TensorProto.FLOAT: 88, TensorProto.FLOAT16: 11}  # that Exp survives
SOFTPLUS_IS_LINEAR_FROM = 17  # to the rounding of float32
MAX_INTERCEPT = 64  # of a HardSigmoid, which adds it after scaling and so loses digits to it
SOFTMAX_ANY_AXIS_OPSET = 13


@rule("(Erf | Tanh)(argument)", phase=Phase.FUSE)
def fuse_gelu(argument: Unshared, out: Value) -> dict[Value, Value]:
    """x * (1 + erf(x / sqrt(2))) / 2 is Gelu, as is its approximation by tanh."""
    need(op.has("Gelu") and out.dtype in ROUNDING, "there is no Gelu for this opset and type")
    x, end, coefficient = _match_gelu(argument, out)
    return {end: times(op.Gelu(x, approximate="tanh" if out.op == "Tanh" else None), coefficient)}


@rule("Tanh(argument := _ * (_ + _ * _))", phase=Phase.POLISH)
def respell_gelu(argument: Unshared, out: Value) -> dict[Value, Value]:
    """Where the opset has no Gelu, its tanh form takes the short spelling that runtimes recognise."""
    need(not op.has("Gelu") and out.dtype == TensorProto.FLOAT, "the opset has Gelu, or it is not float32")
    x, end, coefficient = _match_gelu(argument, out)
    need(is_close(coefficient, 1, x.dtype), "it is scaled")
    need(all(user.op != "Pow" for user in x.users), "it has its cube by Pow already")
    half = op.Mul(x, 0.5)
    tanh = op.Tanh(op.Mul(op.Add(x, op.Mul(op.Pow(x, op.constant(3, x.dtype)), CUBIC_FACTOR)), TANH_FACTOR))
    return {end: op.Mul(half, op.Add(tanh, 1))}


def _match_gelu(argument: Value, curve: Value) -> tuple[Value, Value, float]:
    """The x of a Gelu around this Erf or Tanh, its result, and what multiple of Gelu that is."""
    polynomial = polynomial_of(argument)
    # Both curves are odd: 1 + erf(a) is also written 1 - erf(-a), for erfc(-a).
    sign = math.copysign(1, polynomial.coefficients.get(1, 1))
    wanted = {degree: sign * number for degree, number in GELU_ARGUMENTS[str(curve.op)].items()}
    need(has_terms(polynomial, wanted, curve.dtype), "the argument is not Gelu's")
    x = polynomial.variable
    assert x is not None
    scaling = sole_user(curve, "Mul", "Div")
    term = scaling.out if scaling else curve
    addition = sole_user(term, "Add", "Sub")
    need(addition and (addition.op == "Add" or addition.inputs[1] is term), "nothing is added to the curve")
    assert addition is not None
    gate = addition.out
    height = number_in(other_operand(addition, term)) or 0
    slope, powers = product_of(term, kept=curve) if scaling else (1, [(curve, 1)])
    slope *= -sign if addition.op == "Sub" else sign
    need(powers == [(curve, 1)] and is_close(slope, height, x.dtype), "the gate is not 1 + the curve")
    end, coefficient = _gated(x, gate, wanted=0.5 / height)
    return x, end, 2 * height * coefficient


def _gated(x: Value, gate: Value, wanted: float) -> tuple[Value, float]:
    """The product of x, the gate and a number: the wanted number if there is such a product."""
    found = []
    for end in products_around(gate):
        coefficient, powers = product_of(end, kept=x)
        if powers in ([(x, 1), (gate, 1)], [(gate, 1), (x, 1)]) and end.shape == x.shape:
            found.append((end, coefficient))
    need(found, "the gate does not multiply x")
    return next((pair for pair in found if is_close(pair[1], wanted, x.dtype)), found[0])


_CLIPPED_LINES = ("Clip(line := (Add | Sub)(_, _), 0, top)", "Min(Relu(line := (Add | Sub)(_, _)), top)")


@rule(*_CLIPPED_LINES, phase=Phase.FUSE)
def fuse_hard_sigmoid(line: Unshared, top: float, out: Value) -> dict[Value, Value]:
    """A line that is clipped to 0..top, and then divided by top, is HardSigmoid."""
    x, gate, end, is_gating = _match_hard_sigmoid(line, top, out)
    if is_gating and _is_swish_gate(gate):  # the long form, or HardSwish, is what joins a Conv ahead of it
        need(op.has("HardSwish"), "it is a hard swish, and there is no HardSwish")
    return {end: op.Mul(x, gate) if is_gating else gate}


@rule(*_CLIPPED_LINES, phase=Phase.FUSE, on_request=True)
def gate_by_hard_sigmoid(line: Unshared, top: float, out: Value) -> dict[Value, Value]:
    """Where there is no HardSwish, a hard swish is x * HardSigmoid(x)."""
    x, gate, end, is_gating = _match_hard_sigmoid(line, top, out)
    need(is_gating, "the gate does not multiply x")
    return {end: op.Mul(x, gate)}


def _match_hard_sigmoid(line: Value, top: float, clipped: Value) -> tuple[Value, Value, Value, bool]:
    """The x of the line, its HardSigmoid, the value to replace, and whether that is the product of the two."""
    need(
        clipped.dtype in ROUNDING and top > 0 and is_moderate(top),
        "there is no HardSigmoid for this type and range",
    )
    x, terms = polynomial_of(line)
    need(x and terms.keys() == {0, 1} and x.shape == clipped.shape, "what is clipped is not a line")
    assert x is not None
    need(abs(terms[0]) <= MAX_INTERCEPT * top, "the line is far from the origin")
    gate = op.HardSigmoid(x, alpha=terms[1] / top, beta=terms[0] / top)
    need_no_last_bit(clipped)
    for end in [*reversed(list(products_around(clipped))), clipped]:
        coefficient, powers = (1, [(clipped, 1)]) if end is clipped else product_of(end, kept=x)
        rest = [power for power in powers if power != (clipped, 1)]
        is_gate = len(rest) == len(powers) - 1 and rest in ([], [(x, 1)]) and end.shape == x.shape
        if is_gate and is_close(coefficient * top, 1, x.dtype):
            return x, gate, end, bool(rest)
    raise Declined("it is not divided by its upper limit")


def _is_swish_gate(gate: Value) -> bool:
    attrs = gate.producer.attrs
    return attrs["beta"] == 0.5 and is_close(attrs["alpha"], 1 / 6, gate.dtype)


@rule("x * (gate := HardSigmoid(x, **_))", phase=Phase.FUSE)
def fuse_hard_swish(x: Value, gate: Unshared) -> Value:
    """x * HardSigmoid(x) with a slope of 1/6 is HardSwish."""
    need(x.dtype in ROUNDING and _is_swish_gate(gate), "the line is not x / 6 + 1 / 2")
    need(op.has("HardSwish"), "there is no HardSwish")
    return op.HardSwish(x)


@rule("x * (gate := Tanh(soft := Softplus(x)))", phase=Phase.FUSE)
def fuse_mish(x: Value, gate: Unshared, soft: Unshared) -> Value:
    """x * tanh(softplus(x)) is Mish."""
    need(op.has("Mish") and x.dtype in ROUNDING, "there is no Mish for this opset and type")
    return op.Mish(x)


@rule("Log(total := (power := Exp(x)) + 1)", phase=Phase.FUSE)
def fuse_softplus(x: Value, total: Unshared, power: Unshared) -> Value:
    """log(1 + exp(x)) is Softplus where exp(x) cannot overflow."""
    need(x.dtype in LARGEST_EXPONENT, "there is no Softplus for this type")
    is_negative = x.op == "Neg" and x.producer.inputs[0].op == "Abs"
    need(is_negative or x.bounds.high <= LARGEST_EXPONENT[x.dtype], "exp(x) may overflow")
    return op.Softplus(x)


@rule(
    "Where(Greater(x, threshold), x, soft := Softplus(x))",
    "Relu(x) + Softplus(-Abs(x))",
    "Max(x, 0) + Softplus(-Abs(x))",
    phase=Phase.FUSE,
)
def drop_softplus_guard(x: Value, threshold: float | None, soft: Value | None) -> Value:
    """Softplus needs no help with large values."""
    need(x.dtype in ROUNDING, "there is no Softplus for this type")
    is_safe = x.dtype == TensorProto.FLOAT or x.bounds.high <= LARGEST_EXPONENT[x.dtype]
    need(is_safe, "a Softplus kernel may overflow in float16")
    need(threshold is None or threshold >= SOFTPLUS_IS_LINEAR_FROM, "Softplus is not x at the threshold")
    return soft or op.Softplus(x)


@rule("(power := Exp(shifted)) / (total := ReduceSum(power, *_))", phase=Phase.FUSE)
def fuse_softmax(shifted: Unshared, power: Value, total: Unshared) -> Value:
    """exp(x - max(x)) over its sum is Softmax."""
    need(len(power.users) == 2, "the powers have other users")
    x, axis = _less_its_maximum(shifted, total)
    return op.Softmax(x, axis=axis)


@rule("shifted - Log(total := ReduceSum(power := Exp(shifted), *_))", phase=Phase.FUSE)
def fuse_log_softmax(shifted: Value, power: Unshared, total: Unshared) -> Value:
    """x - max(x), less the logarithm of the sum of its exponentials, is LogSoftmax."""
    need(shifted.dtype != TensorProto.DOUBLE, "a LogSoftmax kernel may lose NaN in this type")
    x, axis = _less_its_maximum(shifted, total)
    return op.LogSoftmax(x, axis=axis)


@rule("Log(shares := Softmax(x, axis=axis))", phase=Phase.FUSE)
def fuse_log_of_softmax(x: Value, shares: Unshared, axis: int) -> Value:
    """The logarithm of Softmax is LogSoftmax where no share can underflow to 0 and so give -inf."""
    need(x.dtype == TensorProto.FLOAT, "small shares lose their precision in this type")
    need(x.bounds.high - x.bounds.low <= LARGEST_EXPONENT[x.dtype] / 2, "a share may underflow")
    return op.LogSoftmax(x, axis=axis)


def _less_its_maximum(shifted: Value, total: Value) -> tuple[Value, int]:
    """The x from which its maximum was taken, along the one axis of the sum."""
    need(shifted.op == "Sub" and shifted.dtype in (*ROUNDING, TensorProto.DOUBLE), "exp(x) may overflow")
    x, peak = shifted.producer.inputs
    if peak.op == "Max" and len(peak.producer.inputs) == 2:  # JAX starts a maximum at -inf
        floor, peak = sorted(peak.producer.inputs, key=lambda value: value.scalar is None)
        need(floor.scalar == -math.inf and floor.rank <= x.rank, "the maximum has a floor")
    need(peak.op == "ReduceMax" and peak.producer.inputs[0] is x, "what is taken from x is not its maximum")
    axes = kept_axes(total.producer)
    need(
        len(axes) == 1 and kept_axes(peak.producer) == axes, "the maximum and the sum are not along one axis"
    )
    need(op.opset >= SOFTMAX_ANY_AXIS_OPSET or axes[0] == x.rank - 1, "this opset flattens the later axes")
    return x, axes[0]
