import pytest
from rule_tables import cases, check
from shorthand import model

from rewriter.testing import check_rule

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

X = "float[B,3,4] x"
IMAGE = "float[B,4,5] x"
CONV = "c = Conv<group=2, pads=[1,1]>(x, W[6,2,3]);"
PRODUCT = "m = MatMul(x, W[4,6]);"
HEADS = f"{PRODUCT} r = Reshape(m, [0,3,3,2]); q = Transpose<perm=[0,2,1,3]>(r);"
ROTATED = f"""{HEADS} a, b = Split<axis=3>(q, [1,1]); n = Neg(b); t = Concat<axis=3>(n, a);
    u = Mul(q, cos); v = Mul(sin, t); s = Add(u, v);"""
WIDE = "float[B,130] x"
EVEN = "g = Sigmoid(W[130]); s = Add(g, 1.0);"
TINY_ROW = "r = Mul(W[1,6], 1e-36); w = Concat<axis=0>(r, W[1,6]);"
FIRST = "t = Transpose<perm=[0,2,1]>(b);"
NORMALIZED = "p = Abs(x); m = ReduceMean(p, [{}]); r = Sqrt(m); n = Div(x, r); a = Mul(n, W[4,1]);"
TABLES = f"{X}, float[3,2] cos, float[3,2] sin"


def batch_norm(x, channels, attributes=""):
    weights = f"W[{channels}]"
    return f"var = Exp({weights}); y = BatchNormalization{attributes}({x}, {f'{weights}, ' * 3}var)"


@cases(f"""
fold_into_earlier_weights
+ float[B,1] x, float[B,1] u | d = Div(-1.0, u); m = Mul(x, d); y = Mul(W[1], m) | Div Mul
+ float[B,3,4] x | n = InstanceNormalization(x, W[3], W[3]); y = Add(n, W[3,1]) | InstanceNormalization
- float[B,3,T] x | n = InstanceNormalization(x, W[3], W[3]); y = Add(n, W[3,1])
- float[B,4] x | m = MatMul(x, W[4,3]); s = Mul(m, 0.7); y = Div(s, 0.0)
+ {IMAGE} | {CONV} {batch_norm("c", 6)} | Conv
+ {IMAGE} | {CONV} a = Div(c, 3.0); b = Sub(W[6,1], a); y = Mul(W[1,6,1], b) | Conv
+ {IMAGE} | c = ConvTranspose<group=2>(x, W[4,2,3], W[4]); {batch_norm("c", 4)} | ConvTranspose
+ float[B,4] x | g = Gemm<transB=1, beta=0.5>(x, W[3,4], W[1]); {batch_norm("g", 3)} | Gemm
+ float[B,4] x | {PRODUCT} {batch_norm("m", 6)} | Gemm
+ {X} | n = LayerNormalization(x, W[4], W[4]); a = Mul(n, W[4]); y = Sub(a, 1.0) | LayerNormalization
+ {X} | {PRODUCT} a = Add(m, W[6]); y = Mul(a, W[6]) | MatMul Add
+ {X} | {HEADS} y = Mul(q, W[3,1,1]) | MatMul Reshape Transpose
+ {TABLES} | {ROTATED} y = Mul(s, 0.25)
+ {X} | {PRODUCT} a = Mul(m, 0.3); t = Transpose(a); y = Div(t, 7.0) | MatMul Transpose
+ {X}, float[B,6,2] k | {PRODUCT} r = Relu(m); s = MatMul(r, k); y = Div(s, 8.0) | MatMul Relu MatMul
+ {X}, float[B,3,4] w | {PRODUCT} n = MatMul(w, W[4,6]); s = Add(m, n); y = Div(s, 3.0) | MatMul MatMul Add
+ int64[N] x | g = Gather(W[9,4], x); t = Reshape(g, [-1]); y = Mul(t, 3.0) | Gather Reshape
+ {X} | a = Mul(x, 2.0); b = Div(a, W[4]); c = Add(b, 1.0); y = Sub(c, W[4]) | Mul Add
+ {X} | a = Add(x, 1.0); b = Mul(a, 3.0); y = Add(b, W[4]) | Add Mul
- {IMAGE} | {CONV} y = Add(c, W[5])
- {IMAGE} | {CONV} y = Mul(c, W[1,1,1,1])
- {IMAGE} | {CONV} y = Div(2.0, c)
- {IMAGE} | {CONV} y = Mul(c, inf)
- {IMAGE} | {CONV} y = Div(c, 0.0)
- {IMAGE} | {CONV} y = Mul(c, 2.0); z = Sin(c)
- {IMAGE} | {CONV} {batch_norm("c", 6, "<training_mode=1>").replace("y =", "y, p, q =")}
- {IMAGE}, float[6] b | c = Conv(x, W[6,4,1], b); y = Mul(c, 2.0)
- {IMAGE} | c = Conv(x, W[6,4,1], W[6]); a = Add(c, 1e-10); y = Log(a)
- float[B,16] x, float[B,16] t | w = Neg(W[16,16]); m = MatMul(x, w); y = Mul(m, 2.0); z = MatMul(t, w)
- {X} | w = Mul(W[4,6], 1e30); m = MatMul(x, w); y = Mul(m, 1e20)
- {X} | {PRODUCT} r = Reshape(m, [0,2,9]); y = Mul(r, W[9])
- {X} | {PRODUCT} r = Relu(m); y = Mul(r, -2.0)
- {X} | {PRODUCT} r = Relu(m); y = Add(r, 2.0)
- {X} | {PRODUCT} r = Tanh(m); y = Mul(r, 2.0)
- {X} | {PRODUCT} r = Mul(m, m); y = Mul(r, 2.0)
- {TABLES} | {ROTATED} y = Mul(s, 0.25); z = Sin(t)
- {X} | a = Mul(x, 1e30); y = Mul(a, 1e-30)
- {X} | a = Add(x, 12582912.0); y = Sub(a, 12582912.0)
- {X} | a = Mul(x, W[4]); y = Mul(a, W[3,1])
- int64[N] x | a = Div(x, 2); y = Mul(a, 4)
- {X} | a = Mul(x, 2.0); b = Div(a, 82.0); y = Floor(b)
- {X} | a = Mul(x, 2.0); b = Div(a, 82.0); t = Transpose(b); y = Cast<to=7>(t)
- {X} | w = Mul(W[4,6], 1e30); m = MatMul(x, w); y = Mul(m, 1e-30)
- {IMAGE} | b = Mul(W[2], inf); c = Conv(x, W[2,4,1], b); y = Mul(c, W[2,1])
- {IMAGE} | {CONV} v = Mul(W[6], 0.0); y = BatchNormalization<epsilon=0.0>(c, W[6], W[6], W[6], v)
+ {IMAGE} | {CONV} y = Neg(c) | Conv
+ {X} | n = Neg(x); y = Mul(n, W[4]) | Mul
+ {IMAGE}, float[6,4,1] w | c = Conv(x, w); y = Add(c, W[6,1]) | Conv
+ {IMAGE}, float[4,3,2] w | c = ConvTranspose<group=2>(x, w, W[6]); y = Sub(c, W[6,1]) | ConvTranspose
- {IMAGE}, float[6,4,1] w | c = Conv(x, w); y = Mul(c, W[6,1])
- {IMAGE}, int8[6,4,1] q | w = DequantizeLinear(q, 0.5); c = Conv(x, w); y = Add(c, W[6,1])
+ {X} | {PRODUCT} t = Transpose<perm=[0,2,1]>(m); {batch_norm("t", 6).replace("y =", "n =")};
  y = Transpose<perm=[0,2,1]>(n) | MatMul Add
- {X} | a = Sub(x, 250.0); y = Add(a, 0.1)
+ {X} | {PRODUCT} a = Sub(m, 250.0); y = Add(a, 0.1) | MatMul Add
- int64[N] x | g = Gather(W[9,4], x); a = Sub(g, 250.0); y = Mul(a, 3.0)
- {X} | w = Mul(W[4,6], 1e-36); m = MatMul(x, w); y = Mul(m, 1e-6)
- float[B,2] x | {TINY_ROW} m = MatMul(x, w); y = Mul(m, 1e-6)
+ {WIDE} | m = MatMul(x, W[130,130]); {EVEN} y = Mul(m, s) | MatMul
- {WIDE} | m = MatMul(x, W[130,130]); y = Mul(m, W[130])
fold_across_split
- {WIDE} | m = MatMul(x, W[130,130]); a, z = Split<axis=1>(m, [65,65]); y = Mul(a, 0.125)
+ {X} | {PRODUCT} a, z = Split<axis=2>(m, [2,4]); t = Transpose(a); y = Mul(t, 0.5) | MatMul Split Transpose
+ {IMAGE} | {CONV} a, z = Split<axis=1>(c, [2,4]); y = Add(a, 1.0) | Conv Split
- {X} | {PRODUCT} a, z = Split<axis=1>(m, [1,2]); y = Mul(a, 0.5)
- {X} | {PRODUCT} a, z = Split<axis=2>(m, [2,4]); y = Mul(a, W[3,1])
- {X} | a, z = Split<axis=2>(x, [1,3]); y = Mul(a, 0.5)
fold_across_product
+ {X}, float[B,6,2] k | {PRODUCT} q = Mul(m, 0.5); s = Mul(k, 0.5); y = MatMul(q, s) | MatMul MatMul
- {X}, float[B,4,2] k | s = Mul(k, 0.5); y = MatMul(x, s)
- {X}, float[B,6,2] k | {PRODUCT} s = Mul(k, 1e-30); y = MatMul(m, s)
- {X} | m = MatMul(x, W[4,12]); q, k, v = Split<axis=2>(m, [3,3,6]); s = Mul(q, 0.5); y = MatMul(s, k);
  z = Add(v, 1.0)
- {X}, float[B,6,2] k | {PRODUCT} s = Div(k, 41.0); p = MatMul(m, s); y = Floor(p)
fold_into_later_weights
+ {IMAGE} | {batch_norm("x", 4).replace("y =", "n =")}; y = Conv<group=2>(n, W[6,2,3]) | Conv
+ {IMAGE} | a = Mul(x, W[4,1]); b = Add(a, 1.0); y = Conv<pads=[1,1]>(b, W[6,4,3]) | Add Conv
+ {IMAGE} | a = Div(x, 3.0); r = LeakyRelu(a); y = ConvTranspose(r, W[4,2,3]) | LeakyRelu ConvTranspose
+ {X} | a = Mul(x, W[4]); y = MatMul(a, W[4,2]); z = MatMul(a, W[4,3]) | MatMul MatMul
+ {X} | a = Sub(x, W[4]); m = MatMul(a, W[4,2]); y = Add(m, W[2]) | MatMul Add
+ float[B,4] x | a = Sub(W[4], x); y = Gemm<transB=1, alpha=2.0, beta=0.5>(a, W[3,4], W[3]) | Gemm
+ {IMAGE} | {NORMALIZED.format(1)} y = Conv(a, W[6,4,3])
- {IMAGE} | {NORMALIZED.format(2)} y = Conv(a, W[6,4,3])
+ {IMAGE} | a = Neg(x); y = Conv<pads=[1,1]>(a, W[6,4,3]) | Conv
+ {X} | a = Mul(x, W[4]); b = Add(a, W[4]); {FIRST} y = Conv(t, W[6,4,3]) | Transpose Conv
+ {X} | a = Mul(x, W[4]); b = Add(a, W[4]); {FIRST} y = Conv<pads=[1,1]>(t, W[6,4,3]) | Add Transpose Conv
+ {X} | a = Add(x, W[3,1]); f = Flatten(a); y = Gemm(f, W[12,2], W[2]) | Flatten Gemm
- {X} | a = Mul(x, W[4]); f = Reshape(a, [0,6,2]); y = MatMul(f, W[2,2])
- {X} | b = Add(x, W[3,1]); {FIRST} y = Conv(t, W[6,4,3])
- {IMAGE} | a = Add(x, 1.0); r = Reshape(a, [0,2,10]); n = Relu(r); y = Conv(n, W[6,2,3])
+ uint8[B,4,5] q | x = Cast<to=1>(q); a = Sub(x, 127.5); y = Conv(a, W[6,4,3]) | Cast Conv
- uint8[B,4,5] q | x = Cast<to=1>(q); a = Sub(x, 300.0); y = Conv(a, W[6,4,3])
- {IMAGE} | a = Sub(x, 127.5); y = Conv(a, W[6,4,3])
- {X} | w = Mul(W[4,6], 1e-36); a = Mul(x, 1e-6); y = MatMul(a, w)
+ {WIDE} | {EVEN} a = Mul(x, s); y = MatMul(a, W[130,130]) | MatMul
- {WIDE} | a = Mul(x, W[130]); y = MatMul(a, W[130,130])
- {IMAGE} | a = Add(x, 1.0); y = Conv<pads=[1,1]>(a, W[6,4,3])
- {IMAGE} | a = Add(x, 1.0); y = Conv<auto_pad="SAME_LOWER">(a, W[6,4,3])
- {IMAGE} | a = Add(x, 1.0); y = ConvTranspose(a, W[4,2,3])
- {IMAGE} | a = Sub(x, 1000.0); y = Conv(a, W[6,4,3])
- {IMAGE} | a = Mul(x, W[5]); y = Conv(a, W[6,4,3])
- {IMAGE} | a = Mul(x, -2.0); r = Relu(a); y = Conv(r, W[6,4,3])
- {X} | a = Add(x, 1.0); y = MatMul(a, W[4,2])
- {X} | z = Mul(x, 2.0); y = MatMul(z, W[4,2])
- float[4,4] x | a = Mul(x, W[4]); y = Gemm<transA=1>(a, W[4,2])
- {X} | d = Div(x, 1.4142135); e = Erf(d); g = Add(e, 1.0); m = Mul(x, g); h = Mul(m, 0.5);
  y = MatMul(h, W[4,2])
- {X} | a = Div(x, 41.0); m = MatMul(a, W[4,2]); y = Floor(m)
""")
def test_rule(case):
    check(case)


@pytest.mark.parametrize(
    ("body", "fires"),
    [
        (f"{CONV} {batch_norm('c', 6)}", True),
        (f"{CONV} y = Mul(c, 2.0)", True),
        (f"{CONV} y = Mul(c, 0.01)", False),
        ("w = Mul(W[6,4,1], 1000.0); c = Conv(x, w); y = Mul(c, 1000.0)", False),
        (f"w = Mul(W[6,4,1], 0.001); c = Conv(x, w); {batch_norm('c', 6, '<epsilon=1e6>')}", False),
        ("a = Mul(x, 100.0); y = Mul(a, 2.0)", False),
        ("c = Conv(x, W[6,4,1]); r = Relu(c); y = Mul(r, 2.0)", False),
    ],
)
def test_float16_takes_only_what_keeps_its_range(body, fires):
    check_rule(model("float16[B,4,5] x", body, floats="float16"), "fold_into_earlier_weights", fires)


def test_factors_whose_product_overflows_stay_apart():
    huge = model("double[N] x", "a = Mul(x, 1e300); y = Mul(a, 1e300)", floats="float64")
    check_rule(huge, "fold_into_earlier_weights", fires=False)


def test_layer_does_not_move_into_a_loop():
    text = """g (float[N,2] x, int64 n) => (float[N,2] y) <float[2,2] w = {1, 2, 3, 4}, float k = {3}> {
        m = MatMul(x, w)
        y = Loop<body = b (int64 i, bool go, float[N,2] v) => (bool on, float[N,2] next) {
            on = Identity(go) t = Mul(m, k) next = Sub(t, v) }>(n, "", x) }"""
    check_rule(text, "fold_into_earlier_weights", fires=False)
