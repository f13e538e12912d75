"""Whether a later operator would turn a harmless difference in a float into a large one."""

from collections.abc import Callable

from onnx import TensorProto

from rewriter import Node, Value, need

from .cuts import LAYOUTS

_MAX_FOLLOWED = 32  # values
_ABSORBING = -64  # a float16 term below this rounds a visible part of the other away
# The sign of a zero sum counts as rounding, and the other operators give one result for both zeros.
_BLIND_TO_SIGN = frozenset(
    """Abs Add AveragePool BatchNormalization Conv ConvTranspose Einsum Exp Gemm GlobalAveragePool
    LayerNormalization Log LogSoftmax MatMul ReduceMean ReduceSum Sigmoid Softmax Sub Sum""".split()
)
_JUMPING = frozenset("Ceil Equal Floor Greater GreaterOrEqual Less LessOrEqual Mod Range Round Sign".split())
# Past any other operator, nobody can count on a result being exactly a whole number or a threshold.
_EXACT = LAYOUTS | frozenset(
    "Abs Add Cast Clip Concat Div Expand Gather Max Min Mul Neg Relu Slice Split Sub Where".split()
)


def need_no_sign_of_zero(value: Value) -> None:
    """Decline if it matters whether a zero in the value is 0.0 or -0.0, as it does in a divisor."""
    if not value.is_integer and value.bounds.low <= 0 <= value.bounds.high:
        is_seen = _reaches(value, _tells_zeros_apart, lambda user: user.op not in _BLIND_TO_SIGN)
        need(is_seen is False, "a zero could change its sign, and a later operator may tell")


def need_no_last_bit(value: Value) -> None:
    """Decline if the value goes on to be rounded or compared: Floor(41 * (1 / 41)) is 0."""
    is_seen = _reaches(value, _jumps, lambda user: user.op in _EXACT)
    need(not is_seen, "the result is rounded or compared, so its last bit matters")


def need_no_rounding_of_scores(x: Value, view: Value) -> None:
    """Decline if the float16 sum `x` may have a mask in it, and `view` takes it to a Softmax.

    onnxruntime computes float16 in float32, and rounds only where two views follow each other. Rounding takes the
    scores out of a row that is masked throughout, which changes what Softmax makes of it.
    """
    if x.dtype == TensorProto.FLOAT16 and x.op == "Add" and all(map(_may_absorb, x.producer.inputs)):
        is_seen = _reaches(view, lambda user, _: user.op == "Softmax", lambda user: user.op in _EXACT)
        need(not is_seen, "the views round masked float16 scores")


def _may_absorb(term: Value) -> bool:
    return bool(term.array.min(initial=0) < _ABSORBING if term.is_constant else term.bounds.low < _ABSORBING)


def _tells_zeros_apart(user: Node, value: Value) -> bool:
    if not user.outputs:  # a model's output is equal either way, but a subgraph's goes on
        return user.graph is not None and user.graph.outer is not None
    if user.op == "Div":
        return user.inputs[1] is value
    if user.op == "Pow":
        return not user.inputs[1].is_nonnegative
    is_opaque = bool(user.subgraphs) or user.operator.schema is None
    return is_opaque or user.op in ("Reciprocal", "BitCast") or user.out.dtype == TensorProto.STRING


def _jumps(user: Node, value: Value) -> bool:
    is_scale = user.op in ("Resize", "Upsample") and user.inputs[0] is not value
    is_sign = user.op == "Div" and user.inputs[1].scalar == 0
    return is_scale or is_sign or user.op in _JUMPING or (user.op == "Cast" and user.out.is_integer)


def _reaches(
    start: Value, is_observer: Callable[[Node, Value], bool], is_passed: Callable[[Node], bool]
) -> bool | None:
    """Whether an observer reads the value, directly or past other nodes. None if the search is too long."""
    values = [start]
    for value in values:
        for user in value.users:
            if is_observer(user, value):
                return True
            if is_passed(user):
                values += [result for result in user.outputs if not (result.is_integer or result in values)]
        if len(values) > _MAX_FOLLOWED:
            return None
    return False
