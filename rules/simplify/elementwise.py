"""Identities of arithmetic that hold for NaN, infinities and signed zeros too."""

from onnx import TensorProto

from rewriter import Constant, Phase, Unshared, Value, need, op, product, rule

from ..analysis.affine import is_only
from ..analysis.cuts import LAYOUTS, is_dims
from ..analysis.observers import need_no_last_bit
from ..analysis.repeats import expanded, filled, only_number

_NEUTRAL = {
    "Add": 0,
    "Sub": 0,
    "Mul": 1,
    "Div": 1,
    "Pow": 1,
    "And": 1,
    "Or": 0,
    "Xor": 0,
    "BitwiseOr": 0,
    "BitwiseXor": 0,
}
_MAX_READ = 4096  # elements of a constant that is searched for a number other than the neutral one
_SMALLEST_NORMAL: dict[int, float] = {TensorProto.FLOAT16: 2.0**-14}


@rule(f"({' | '.join(_NEUTRAL)})(*_)")
def drop_neutral_operand(out: Value) -> Value | None:
    """Adding zero, multiplying by one, `x and True` and their kin do nothing but broadcast."""
    node = out.producer
    a, b = node.inputs
    neutral = _NEUTRAL[node.op]
    if b.facts.bounds is not None and only_number(b) == neutral:
        x, other = a, b
    elif a.facts.bounds is not None and only_number(a) == neutral and node.op not in ("Sub", "Div", "Pow"):
        x, other = b, a
    else:
        return None
    if other.facts.shape == () or x.shape == out.shape:
        return x
    need(not is_dims(out), "dims are planned")
    return expanded(x, out.shape)


@rule("(Add | Mul)(x, weights)", "(Sub | Div)(x, weights)", phase=Phase.POLISH)
def drop_neutral_weights(x: Value, weights: Constant, out: Value) -> Value | None:
    """A bias of zeros or a scale of ones does nothing."""
    if weights.facts.bounds is not None or product(weights.shape) > _MAX_READ or not weights.is_float:
        return None
    if 0 in weights.shape or not is_only(weights.array, _NEUTRAL[out.producer.op]):
        return None
    need(x.shape == out.shape, "the weights broadcast the operand")
    sources = [x, *x.producer.inputs] if x.op == "Mul" else [x]
    is_normalized = any(each.op == "Div" and each.producer.inputs[1].op == "Sqrt" for each in sources)
    need(not is_normalized, "runtimes fuse a normalization only with its scale and bias")
    return x


@rule("(Sum | Mean | Max | Min)(x)", "(Max | Min | And | Or | BitwiseAnd | BitwiseOr)(x, x)")
def drop_lone_operand(x: Value) -> Value:
    """The sum, mean, extreme, conjunction or disjunction of one value is that value."""
    return x


@rule("Neg(Neg(x))", "Not(Not(x))", "BitwiseNot(BitwiseNot(x))")
def cancel_negations(x: Value) -> Value:
    """Negating twice does nothing."""
    return x


@rule(
    "(Floor | Ceil | Round)(x := (Floor | Ceil | Round | Sign)(_))",
    "Sign(x := Sign(_))",
    "Abs(x := Abs(_))",
)
def drop_repeated_function(x: Value) -> Value:
    """Rounding a whole number, or taking Sign or Abs again, does nothing."""
    return x


@rule("(Floor | Ceil | Round)(x := Cast(whole, **_))")
def drop_rounding_of_integers(x: Value, whole: Value) -> Value:
    """Integers stay whole numbers as floats."""
    need(whole.is_integer, "the value was not an integer")
    return x


@rule("Abs(Neg(x))")
def drop_sign_under_abs(x: Value) -> Value:
    """Abs does not care for the sign."""
    return op.Abs(x)


@rule("(Add | Sub)(a, negated := Neg(b))")
def absorb_negated_term(a: Value, b: Value, negated: Unshared, out: Value) -> Value:
    """`a + -b` is `a - b`, and `a - -b` is `a + b`."""
    need(not is_dims(out), "dims are planned")
    return op.Sub(a, b) if out.op == "Add" else op.Add(a, b)


@rule("Neg(difference := a - b)")
def swap_negated_difference(a: Value, b: Value, difference: Unshared, out: Value) -> Value:
    """`-(a - b)` is `b - a`."""
    need(not is_dims(out), "dims are planned")
    return op.Sub(b, a)


@rule("(Mul | Div)(Neg(a), Neg(b))")
def cancel_negated_factors(a: Value, b: Value, out: Value) -> Value:
    """The signs of two negated factors cancel."""
    need(out.is_float, "negating an integer may wrap")
    return op.like(out.producer, a, b)


@rule("x * (inverse := Reciprocal(y))", "x * (inverse := Div(1, y))")
def divide_instead_of_inverting(x: Value, y: Value, inverse: Unshared, out: Value) -> Value:
    """`x * (1 / y)` is `x / y`, unless `y` can be so small that only its inverse overflows."""
    need(y.is_float, "integer division truncates")
    smallest, (low, high, _) = _SMALLEST_NORMAL.get(y.dtype, 2.0**-126), y.bounds
    is_whole = y.op == "Cast" and y.producer.inputs[0].is_integer
    need(y.op == "Sqrt" or is_whole or low >= smallest or high <= -smallest, "1 / y may overflow")
    need_no_last_bit(out)
    return op.Div(x, y)


@rule("(masked := _ * mask) * mask")
def mask_once(masked: Value, mask: Value) -> Value:
    """Multiplying again by a mask of zeros and ones changes nothing."""
    while mask.op in LAYOUTS or mask.op == "Expand":
        mask = mask.producer.inputs[0]
    mask = mask.producer.inputs[0] if mask.op == "Cast" else mask
    need(mask.is_integer and mask.bounds.low >= 0 and mask.bounds.high <= 1, "it may hold other numbers")
    return masked


@rule("(Sub | Xor | BitwiseXor | Less | Greater | Equal | LessOrEqual | GreaterOrEqual)(x, x)")
def compare_with_itself(x: Value, out: Value) -> Value:
    """A value does not differ from itself, unless it is NaN."""
    need(not is_dims(out), "dims are planned")
    need(x.bounds.is_finite if out.op == "Sub" else not x.bounds.may_be_nan, "it may be NaN or infinite")
    return filled(int(out.op in ("Equal", "LessOrEqual", "GreaterOrEqual")), out)


@rule("""(
    Equal | Less | Greater | LessOrEqual | GreaterOrEqual | And | Or | IsNaN | IsInf | Min | Max | Clip
    | Gather | GatherElements | GatherND | CumSum | ReduceSum | ReduceMax | ReduceMin
)(x, *_)""")
def fill_with_proven_integer(x: Value, out: Value) -> Value | None:
    """Integers or booleans whose bounds leave one value need not be computed."""
    number = only_number(x if out.op in ("CumSum", "ReduceSum") and only_number(x) == 0 else out)
    if number is None or not out.is_integer or is_dims(out):
        return None
    return filled(number, out)


@rule("Mod(x, divisor, fmod=_)")
def drop_idle_remainder(x: Value, divisor: Value, out: Value) -> Value:
    """A number below the divisor is its own remainder."""
    need(
        x.is_integer and x.bounds.low >= 0 and x.bounds.high < divisor.bounds.low, "it may reach the divisor"
    )
    need(x.shape == out.shape, "the divisor broadcasts the operand")
    return x
