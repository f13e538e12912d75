import re

import pytest
from rule_tables import cases, check
from shorthand import model

from rewriter import optimize
from rewriter.testing import check_rule, operators

X = "float[B,S,4] x"
HALF = "float16[B,S,4] h"


def root(of="x", axes="[-1]", square=None, mean="ReduceMean", epsilon="0.1"):
    return f"p = {square or f'Pow({of}, 2.0)'}; m = {mean}(p, {axes}); v = Add(m, {epsilon}); r = Sqrt(v);"


def centered(axes="[-1]", mean_axes=None):
    return f"u = ReduceMean(x, {mean_axes or axes}); c = Sub(x, u); {root('c', axes)} n = Div(c, r);"


RMS = f"{root()} n = Div(x, r);"
AFFINE = "a = Mul(n, W[4]); y = Add(W[1,1,4], a)"
TENSORFLOW = f"""u = ReduceMean(x, [2]); c = Sub(x, u); {root("c", square="Mul(c, c)")} i = Reciprocal(r);
    f = Mul(i, W[4]); a = Mul(x, f); d = Mul(u, f); e = Sub(W[4], d); y = Add(a, e)"""
WIDE = "x = Cast<to=1>(h);"


@cases(f"""
fuse_normalization
+ {X} | {RMS} y = Mul(W[4], n) | RMSNormalization @23
+ {X} | {root()} i = Reciprocal(r); n = Mul(i, x); w = Add(1.0, W[4]); y = Mul(n, w) | RMSNormalization @23
+ {X} | {root()} i = Div(W[4], r); y = Mul(x, i) | RMSNormalization @23
+ {X} | p = Mul(x, x); m = ReduceMean(p, [2]); v = Add(0.1, m); r = Pow(v, -0.5); y = Mul(x, r)
  | RMSNormalization @23
+ {X} | {root(mean="ReduceSum")} y = Div(x, r) | RMSNormalization @23
+ {X} | m = ReduceSumSquare(x, [2]); r = Sqrt(m); y = Div(x, r) | RMSNormalization @23
+ float[B,3,4] x | {RMS} y = Mul(n, W[3,1]) | RMSNormalization Mul @23
+ float[B,8192] x | {RMS} y = Mul(n, W[8192]) | RMSNormalization @23
+ {X} | {centered()} {AFFINE} | LayerNormalization
+ float[B,3,4] x | {centered("[1,2]")} y = Mul(n, W[3,4]) | LayerNormalization
+ float[B,3,T] x | {centered("[2]")} a = Mul(n, W[3,1]); y = Add(a, W[1,3,1]) | InstanceNormalization
+ {X} | {TENSORFLOW} | LayerNormalization
+ float[B,3,2,4] x | {centered("[2,3]")} y = Mul(n, W[3,1,1]) | InstanceNormalization
+ float[B,3,4] x | {centered("[1]")} a = Mul(n, W[3,1]); b = Add(a, W[3,1]); y = Transpose<perm=[0,2,1]>(b)
  | Transpose LayerNormalization
+ float[B,4,3] w | x = Transpose<perm=[0,2,1]>(w); {root(axes="[1]")} y = Div(x, r) | RMSNormalization Transpose @23
- float[B,3,4] x | {centered("[1]")} y = Transpose<perm=[1,0,2]>(n)
- {X} | {RMS} y = Mul(n, W[4])
- double[B,4] x | p = Mul(x, x); m = ReduceMean(p, [1]); r = Sqrt(m); y = Div(x, r) | @23
- {X} | {root(epsilon="-0.1")} y = Div(x, r) | @23
- {X} | {root(square="Pow(x, 4.0)")} y = Div(x, r) | @23
- {X} | {root(mean="ReduceMax")} y = Div(x, r) | @23
- float[B,3,4] x | {root(axes="[1]")} y = Div(x, r) | @23
- float[4,4] x | {root(mean="ReduceMean<keepdims=0>")} y = Div(x, r) | @23
- float[B,S] x | {root()} y = Div(x, r) | @23
- {X}, float[B,S,4] w | {root()} y = Div(w, r) | @23
- {X} | {root()} y = Mul(x, r) | @23
- {X} | {root()} y = Div(x, r); z = Neg(r) | @23
- {X} | {RMS.replace("n =", "y =").replace("0.1", "W[4]")} | @23
- float[B,3,4] x | {centered(mean_axes="[1]")} {AFFINE}
- float[B,C,T] x | {centered("[2]")} y = Neg(n)
- float[B,3,T] x | {centered("[2]").replace("0.1", "1e-12")} y = Neg(n)
scale_after_normalizing
+ {X} | {root()} f = Div(W[4], r); a = Mul(x, f); y = MatMul(a, W[4,2])
- {X}, float[B,S,4] w | {root()} f = Div(W[4], r); y = Mul(w, f)
- {X} | {root(epsilon="-0.1")} f = Div(W[4], r); y = Mul(x, f)
normalize_ahead_of_view
+ float[B,3,T] x | a = Unsqueeze(x, [2]); n = InstanceNormalization(a, W[3], W[3]); y = Squeeze(n, [2])
  | InstanceNormalization
- float[B,4,3] x | a = Reshape(x, [0,2,2,3]); n = InstanceNormalization(a, W[2], W[2]); y = Reshape(n, [0,4,3])
center_before_scaling
+ {X} | {TENSORFLOW} | LayerNormalization
- {X} | {TENSORFLOW}; z = Neg(f)
- {X}, float[4] w | {TENSORFLOW.replace("Mul(i, W[4])", "Mul(i, w)")}
- {X}, float[4] v | u = ReduceMean(x, [2]); f = Pow(v, -0.5); a = Mul(x, f); d = Mul(u, f); e = Sub(W[4], d);
  y = Add(a, e)
- {X}, float[4] f | u = ReduceMean(x, [2]); a = Mul(x, f); d = Mul(u, f); e = Sub(W[4], d); y = Add(a, e)
absorb_normalization_scale
+ {X}, float[4] w | {RMS} y = Mul(n, w) | RMSNormalization @23
+ float[1,3,T] x, int8[3,1] q | w = Cast<to=1>(q); {centered("[2]")} y = Mul(w, n)
- float[1,3,T] x, float[1,3,1] w | {centered("[2]")} y = Mul(w, n)
+ {X}, float[4] w, float[4] t | {RMS} y = Mul(n, w); z = Mul(n, t) | RMSNormalization RMSNormalization @23
- {X}, float[4] w | {RMS} y = Mul(n, w); z = Neg(n) | @23
- {X}, float[B,1,4] w | {RMS} y = Mul(n, w) | @23
- {X}, float[4] w | n = RMSNormalization(x, W[4]); y = Mul(n, w) | @23
- {X}, float[4] w | {centered()} a = Add(n, W[4]); y = Mul(a, w)
absorb_normalization_bias
+ {X}, float[4] w | n = LayerNormalization(x, W[4]); y = Add(n, w) | LayerNormalization
- {X}, float[4] w | n = LayerNormalization(x, W[4], W[4]); y = Add(n, w)
- {X}, float[4] w | n, z = LayerNormalization(x, W[4]); y = Add(n, w)
- {X} | n = LayerNormalization(x, W[4]); y = Add(n, x)
drop_casts_around_composite
+ {HALF} | {WIDE} {RMS} k = Cast<to=10>(n); w = Cast<to=10>(W[4]); y = Mul(w, k) | RMSNormalization @23
+ {HALF} | {WIDE} {centered()} a = Mul(n, W[4]); y = Cast<to=10>(a) | LayerNormalization
+ {HALF}, float16[4] g | {WIDE} w = Cast<to=1>(g); n = LayerNormalization(x, w); y = Cast<to=10>(n)
  | LayerNormalization
+ {HALF} | {WIDE} n = Gelu(x); y = Cast<to=10>(n) | Gelu @20
- {HALF} | {WIDE} w = Mul(W[4], 1e-7); n = LayerNormalization(x, w); y = Cast<to=10>(n)
- {HALF} | {WIDE} w = Mul(W[4], 1e6); n = LayerNormalization(x, w); y = Cast<to=10>(n)
- {HALF}, float[4] w | {WIDE} n = LayerNormalization(x, w); y = Cast<to=10>(n)
- {HALF} | {WIDE} n = LayerNormalization(x, W[4]); y = Cast<to=11>(n)
""")
def test_rule(case):
    check(case)


@pytest.mark.parametrize(
    ("start", "fused"), [(RMS, "RMSNormalization"), (centered(), "LayerNormalization")], ids=["rms", "layer"]
)
def test_long_form_stays_whole_and_fuses_at_a_later_opset(start, fused):
    body = f"{start} a = Mul(n, W[4]); y = MatMul(a, W[4,3])"
    original = model(X, re.sub(r"ReduceMean\((\w), \[-1\]\)", r"ReduceMean<axes=[-1]>(\1)", body), opset=14)
    earlier = optimize(original)
    assert operators(earlier) == operators(original)
    assert operators(check_rule(earlier, "fuse_normalization", opset=23)) == {fused: 1, "MatMul": 1}


@pytest.mark.parametrize("start", [RMS, centered()], ids=["rms", "layer"])
def test_squares_overflow_float16_in_neither_form(start):
    """onnxruntime runs a chain of float16 arithmetic in float32."""
    half = model("float16[1,4] x", f"{start} y = Neg(n)", opset=23, floats="float16")
    check_rule(half, "fuse_normalization", opset=23, feeds={"x": [[300, -400, 60000, 1]]})
