"""Arithmetic on dims."""

from onnx import TensorProto

from rewriter import Known, Value, need, op, rule


@rule("Abs(x)")
def drop_abs_of_nonnegative(x: Value) -> Value:
    """Abs does nothing to values that cannot be negative, such as sums of dims."""
    need(x.is_nonnegative, "x may be negative")
    need(x.is_integer or x.bounds.low > 0, "x may be -0.0")
    return x


@rule("""(
    Shape | Size | View | Gather | Slice | Concat | Split | Transpose | Expand | Tile | Cast | CastLike | Identity
    | Add | Sub | Mul | Div | Mod | Neg | Abs | Relu | Min | Max | Clip | Where | Reduce | Range
)(*_)""")
def reuse_known_dims(out: Known, outs: list[Value]) -> Value | list[Value]:
    """Integers that are known in terms of dims are computed once, from the earliest values that have those dims."""
    need(out.dtype in (TensorProto.INT64, TensorProto.INT32), "dims are int64 or int32")
    need(out.rank <= 1, "only scalars and vectors are planned")
    known = [op.integers(value.contents if value.rank else value.contents[0], value.dtype) for value in outs]
    return known[0] if len(known) == 1 else known
