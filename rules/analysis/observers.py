"""Whether a later operator would turn a harmless difference in a float into a large one."""

from onnx import TensorProto

from rewriter import VIEWS, Node, Value, need, op, reaches

# The sign of a zero sum counts as rounding, and the other operators give one result for both zeros.
_BLIND_TO_SIGN = frozenset(
    """Abs Add AveragePool BatchNormalization Conv ConvTranspose Einsum Exp Gemm GlobalAveragePool
    LayerNormalization Log LogSoftmax MatMul ReduceMean ReduceSum Sigmoid Softmax Sub Sum""".split()
)
_JUMPING = frozenset(
    """BitCast Ceil Equal Floor Greater GreaterOrEqual Less LessOrEqual Mod NonZero OneHot Range Round Sign
    Unique""".split()
)
# Past any other operator, nobody can count on a result being exactly a whole number or a threshold.
_EXACT = VIEWS | frozenset(
    """Abs Add Cast CastLike Clip Compress Concat ConcatFromSequence CumSum DepthToSpace Div Dropout Expand Gather
    GatherElements GatherND GlobalMaxPool Identity Max MaxPool Min Mul Neg Optional OptionalGetElement Pad ReduceMax
    ReduceMin Relu ReverseSequence ScatterElements ScatterND SequenceAt SequenceConstruct SequenceErase
    SequenceInsert Slice SpaceToDepth Split SplitToSequence Sub Sum Tile TopK Transpose Trilu Where""".split()
)


def need_no_sign_of_zero(value: Value) -> None:
    """Decline if it matters whether a zero in the value is 0.0 or -0.0, as it does in a divisor."""
    if not value.is_integer and value.bounds.low <= 0 <= value.bounds.high:
        is_seen = reaches(value, _tells_zeros_apart, _keeps_sign)
        need(not is_seen, "a zero could change its sign, and a later operator may tell")


def need_no_last_bit(value: Value) -> None:
    """Decline if the value goes on to be rounded or compared: Floor(41 * (1 / 41)) is 0."""
    need(not reaches(value, _jumps, _is_exact), "the result is rounded or compared, so its last bit matters")


def _tells_zeros_apart(user: Node, value: Value) -> bool:
    if user.op == "Div":
        return user.inputs[1] is value
    if user.op == "Pow":
        return not user.inputs[1].is_nonnegative
    return _is_opaque(user) or user.op in ("Reciprocal", "BitCast") or user.out.dtype == TensorProto.STRING


def _keeps_sign(user: Node) -> bool:
    return user.op not in _BLIND_TO_SIGN


def _jumps(user: Node, value: Value) -> bool:
    if user.op in ("Cast", "CastLike"):
        return user.inputs[0] is value and not user.out.is_float
    is_scale = user.op in ("Resize", "Upsample") and user.inputs[0] is not value
    is_sign = user.op == "Div" and user.inputs[1].scalar == 0
    return is_scale or is_sign or user.op in _JUMPING or _is_opaque(user)


def _is_exact(user: Node) -> bool:
    return user.op in _EXACT


def _is_opaque(user: Node) -> bool:
    """Whether it may do anything. The fused kernels of the target's own domains are arithmetic."""
    return user.operator.schema is None and not op.has(user.op)
