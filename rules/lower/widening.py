"""An operator that lacks a type computes in another one that holds the same numbers."""

from __future__ import annotations

from onnx import TensorProto as T

from rewriter import Value, need, op

from . import lowering

# Each result of these is one of their operands' elements, or does not depend on the type.
CHOOSING = """ArgMax ArgMin Clip Concat DepthToSpace Equal Expand Flatten Gather GatherElements GatherND Greater
    GreaterOrEqual Less LessOrEqual Max MaxPool Min NonZero Pad ReduceMax ReduceMin Relu Reshape Slice Split
    Squeeze Tile Transpose Trilu Unsqueeze Where""".split()
_DATA_OPERANDS = {"Where": (1, 2), "Pad": (0, 2)}
_ALL_OPERANDS = "Clip Concat Equal Greater GreaterOrEqual Less LessOrEqual Max Min".split()
_NARROW = (T.BOOL, T.INT8, T.UINT8, T.INT16, T.UINT16)


@lowering("Pow(x, exponent)")
def cast_exponent(x: Value, exponent: Value) -> Value:
    """Before opset 12 a power's operands have one type."""
    need(x.dtype in (T.FLOAT, T.DOUBLE) and exponent.dtype != x.dtype, "the base is no wide float")
    need(_fits(exponent, x.dtype), "the exponent would be rounded")
    return op.Pow(x, op.Cast(exponent, to=x.dtype))


@lowering(f"({' | '.join(CHOOSING)})(*operands, **_)")
def choose_in_int32(operands: list[Value | None], outs: list[Value]) -> list[Value]:
    """To compare or to pick integers is the same in int32, if they fit."""
    return _computed_in(T.INT32, operands, outs)


@lowering(f"({' | '.join(CHOOSING)})(*operands, **_)")
def choose_in_float32(operands: list[Value | None], outs: list[Value]) -> list[Value]:
    """To compare or to pick is the same in float32, for the numbers that it holds exactly."""
    return _computed_in(T.FLOAT, operands, outs)


@lowering("(Add | Sub | Mul | Div)(a, b)")
def widen_integer_arithmetic(a: Value, b: Value, out: Value) -> Value:
    """Before opset 14 arithmetic starts at 32 bits, and a Cast back wraps as the narrow type would have."""
    need(out.dtype in _NARROW, "it is wide already")
    return op.Cast(op.like(out.producer, op.Cast(a, to=T.INT32), op.Cast(b, to=T.INT32)), to=out.dtype)


def _computed_in(dtype: int, operands: list[Value | None], outs: list[Value]) -> list[Value]:
    node = outs[0].producer
    places = range(len(operands)) if node.op in _ALL_OPERANDS else _DATA_OPERANDS.get(node.op, (0,))
    data = {place: x for place, x in enumerate(operands) if place in places and x is not None}
    own = data[places[0]].dtype
    need(own != dtype and all(_fits(x, dtype) for x in data.values()), "the type does not hold the values")
    if node.op in ("ReduceMax", "ReduceMin"):  # of nothing they give the type's own limit
        need(all(size > 0 for size in data[0].shape) or own == T.BOOL, "it may be empty")
    wide = [op.Cast(x, to=dtype) if place in data else x for place, x in enumerate(operands)]
    results = op.node(node.op, *wide, outputs=len(outs), **node.attrs)
    if own == T.BOOL and node.op == "ReduceMax":
        return [op.Greater(results[0], 0)]
    return [new if new.dtype == old.dtype else op.Cast(new, to=old.dtype) for old, new in zip(outs, results)]


def _fits(x: Value, dtype: int) -> bool:
    if x.is_integer:
        limit = 2**31 - 1 if dtype == T.INT32 else 2**24
        return -limit <= x.bounds.low and x.bounds.high <= limit
    return dtype != T.INT32 and x.dtype in (T.FLOAT16, T.BFLOAT16, T.FLOAT)
