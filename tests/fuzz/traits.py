"""What the generator must know of operators to keep its graphs valid and their results comparable."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


COMMUTATIVE = names("Add And Equal Mul Or Xor")
COMPARISONS = names("Equal Greater GreaterOrEqual Less LessOrEqual")
PREDICATES = COMPARISONS | names("IsInf IsNaN")
READS_ONLY_SHAPE = names("SequenceLength Shape Size")
NEVER_ROUNDS = names(
    """Abs Ceil Clip Compress Concat ConcatFromSequence ConstantOfShape DepthToSpace Dropout Expand Flatten
    Floor Gather GatherElements GatherND GlobalMaxPool Identity Max MaxPool Min Neg OptionalGetElement Pad
    ReduceMax ReduceMin Relu Reshape Round ScatterND SequenceAt Sign Slice SpaceToDepth Split Squeeze Tile
    TopK Transpose Trilu Unique Unsqueeze Where Cast CastLike"""
)
MAY_OVERFLOW = names("Div Exp Log Pow Reciprocal ReduceLogSum ReduceProd Sqrt")
# These would turn a difference in rounding into a large one, so they only get exact operands.
DISCONTINUOUS = COMPARISONS | names(
    "ArgMax ArgMin Ceil DynamicQuantizeLinear Floor Mod NonZero QuantizeLinear Round Sign TopK Unique"
)
# onnxruntime's result for NaN depends on where in the tensor it lies.
UNDEFINED_FOR_NAN = names(
    """ArgMax ArgMin DynamicQuantizeLinear GlobalMaxPool MaxPool QuantizeLinear ReduceLogSumExp ReduceMax
    ReduceMin TopK Unique"""
)
# When these make something out of an empty tensor, onnxruntime leaves it uninitialised or crashes.
UNDEFINED_FOR_EMPTY = names(
    """ArgMax ArgMin AveragePool Conv ConvInteger ConvTranspose DynamicQuantizeLinear Einsum Gemm
    GlobalAveragePool GlobalMaxPool MatMul MatMulInteger MaxPool Pad ReduceLogSumExp ReduceMax ReduceMean
    ReduceMin Resize"""
)
REDUCTIONS = names(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare"""
)
# operator: (the opset from which these attributes are operands, their names in order)
BECAME_OPERANDS = dict.fromkeys(REDUCTIONS, (18, ["axes"])) | {
    "Clip": (11, ["min", "max"]),
    "Dropout": (12, ["ratio"]),
    "Pad": (11, ["pads", "value", "axes"]),
    "ReduceSum": (13, ["axes"]),
    "Slice": (10, ["starts", "ends", "axes", "steps"]),
    "Split": (13, ["split"]),
    "Squeeze": (13, ["axes"]),
    "TopK": (10, ["k"]),
    "Unsqueeze": (13, ["axes"]),
}
