import numpy as np
import onnx
from rule_tables import cases, check
from shorthand import model

from rewriter.testing import check_rule, operators

X = "float[B,S,4] x"
THREE = "a = MatMul(x, W[4,2]); b = MatMul(x, W[4,3]); c = MatMul(x, W[4,3]);"
USE = "y = Sin(a); z = Pow(b, c)"
SPLIT = "a, b = Split<axis=-1>(x, [2,4]);"
WIDE = "float[B,3,6] x"


@cases(f"""
join_sibling_products
+ {X} | {THREE} {USE} | MatMul Split Sin Pow
+ {X} | a = MatMul(x, W[4,2]); y = Add(a, W[2]); b = MatMul(x, W[4,3]); z = Add(W[3], b) | MatMul Add Split
+ float[B,4] x | a = Gemm<transB=1>(x, W[2,4], W[2]); b = Gemm<transB=1>(x, W[3,4], W[3]);
  c = Gemm<transB=1>(x, W[3,4], W[3]); {USE} | Gemm Split Sin Pow
- float[B,4] x | a = Gemm(x, W[4,2], W[1]); b = Gemm(x, W[4,3], W[3]); c = Gemm(x, W[4,3], W[3]); {USE}
- float[B,4] x | a = Gemm<alpha=2.0>(x, W[4,2]); b = Gemm(x, W[4,3]); c = Gemm(x, W[4,3]); {USE}
- float[B,S,512] x | a = MatMul(x, W[512,99]); b = MatMul(x, W[512,99]); c = MatMul(x, W[512,99]); {USE}
+ float[1,512] x | a = MatMul(x, W[512,99]); b = MatMul(x, W[512,99]); c = MatMul(x, W[512,99]); {USE}
- float[1,512] x | w = Mul(W[512,99], 0.1); a = MatMul(x, w); v = Mul(W[512,99], 9.0); b = MatMul(x, v);
  c = MatMul(x, W[512,99]); {USE}
- {X} | y = MatMul(x, W[4,2]); z = MatMul(x, W[4,3])
- {X}, float[4,2] w | {THREE.replace("W[4,2]", "w")} {USE}
- {X}, float[B,S,4] t | w = Neg(W[4,2]); {THREE.replace("W[4,2]", "w")} d = MatMul(t, w); y = Pow(a, d);
  z = Pow(b, c)
hoist_above_split
+ {WIDE} | {SPLIT} y = Cast<to=11>(a); z = Cast<to=11>(b) | Cast Split
+ {WIDE} | {SPLIT} y = Mul(a, W[3,2]); z = Mul(W[3,4], b) | Mul Split
+ {WIDE}, float[B,1,1] w | {SPLIT} y = Add(a, w); z = Add(b, w) | Add Split
+ float[B,3,10] x | a, b = Split<axis=2>(x, [4,6]); c = Reshape(a, [0,3,2,2]); d = Reshape(b, [0,3,3,2]);
  y = Transpose<perm=[0,2,1,3]>(c); z = Transpose<perm=[0,2,1,3]>(d) | Reshape Transpose Split
- {WIDE} | {SPLIT} y = Cast<to=11>(a); z = Cast<to=10>(b)
- {WIDE} | {SPLIT} y = Cast<to=11>(a); z = Sin(b)
- {WIDE} | {SPLIT} y = Mul(a, 2.0); z = Mul(b, 3.0)
- {WIDE} | {SPLIT} y = Mul(a, W[2]); z = Mul(b, W[3,4])
- {WIDE} | {SPLIT} y = Mul(a, a); z = Mul(b, b)
- {WIDE} | {SPLIT} y = Reshape(a, [0,6]); z = Reshape(b, [0,12])
- {WIDE} | {SPLIT} y = Reshape(a, [0,3,2,1]); z = Reshape(b, [0,3,2,2])
- {WIDE}, float[3] w | a, b = Split<axis=2>(x, [3,3]); y = Add(a, w); z = Add(b, w)
flatten_splits
+ {WIDE} | {SPLIT} c, z = Split<axis=2>(b, [2,2]); y = Pow(a, c) | Split Pow
- {WIDE} | {SPLIT} c, z = Split<axis=1>(b, [1,2]); y = Concat<axis=2>(a, a, b)
- {WIDE} | {SPLIT} c, z = Split<axis=2>(b, [2,2]); y = Concat<axis=2>(c, b, a)
""")
def test_rule(case):
    check(case)


def test_dynamically_quantized_products_join_with_their_scales():
    body = "q, s, o = DynamicQuantizeLinear(x);" + "".join(
        f"m{i} = MatMulInteger(q, w{i}, o, o{i}); f{i} = Cast<to=1>(m{i}); s{i} = Mul(s, W[3]);"
        f"p{i} = Mul(f{i}, s{i}); y{i} = Add(W[3], p{i});"
        for i in range(3)
    )
    original, random = model(X, body, "y0, y1, y2"), np.random.default_rng(0)
    for i in range(3):
        for name, shape in ((f"w{i}", (4, 3)), (f"o{i}", 3)):
            array = random.integers(-9, 9, shape, np.int8)
            original.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    result = check_rule(original, "join_sibling_products", nonfinite=False)
    assert operators(result).total() == 7


def test_more_siblings_than_one_split_can_track_are_joined_in_groups():
    names = [f"y{i}" for i in range(70)]
    original = model(X, "".join(f"{name} = MatMul(x, W[4,2]);" for name in names), ", ".join(names))
    result = check_rule(original, "join_sibling_products", sizes=[2])
    assert operators(result).total() <= 6
