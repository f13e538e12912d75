from rule_tables import cases, check
from shorthand import model

from rewriter import Target, optimize
from rewriter.testing import check_rule, operators

X = "float[B,4] x"
ERF = "a = Div(x, 1.4142135); e = Erf(a); g = Add(e, 1.0);"
HALVED = "h = Mul(x, 0.5); y = Mul(h, g)"
TANH = "s = Add(x, c); a = Mul(0.7978846, s); e = Tanh(a); g = Add(1.0, e);"
CUBE = "p = Pow(x, 3.0); c = Mul(p, 0.044715);"
JAX_CUBE = "k = Mul(0.044715, x); p = Mul(x, k); c = Mul(x, p);"
RELU6 = "a = Add(x, 3.0); c = Clip(a, 0.0, 6.0);"
SHIFTED = "m = ReduceMax(x, [1]); s = Sub(x, m); e = Exp(s); t = ReduceSum(e, [1]);"
OLD_SHIFTED = "m = ReduceMax<axes=[1]>(x); s = Sub(x, m); e = Exp(s); t = ReduceSum<axes=[1]>(e);"
LOG1P_EXP = "e = Exp(t); a = Add(e, 1.0); l = Log(a);"


@cases(f"""
fuse_gelu
+ {X} | {ERF} {HALVED} | Gelu @20
+ {X} | {ERF} m = Mul(x, g); y = Div(m, 2.0) | Gelu @20
+ {X} | {ERF} y = Mul(g, x) | Gelu Mul @20
+ {X} | a = Mul(0.70710677, x); e = Erf(a); h = Mul(e, 0.5); g = Add(0.5, h); y = Mul(x, g) | Gelu @20
+ {X}, float[B,4] w | {ERF} h = Mul(g, 0.5); m = Mul(x, h); y = Mul(m, w) | Gelu Mul @20
+ {X} | {CUBE} {TANH} {HALVED} | Gelu @20
+ {X} | {JAX_CUBE} {TANH} {HALVED} | Gelu @20
+ {X} | k = Mul(x, 0.044715); p = Mul(k, x); s = Add(p, 1.0); t = Mul(x, 0.7978846); a = Mul(t, s);
  e = Tanh(a); g = Add(e, 1.0); {HALVED} | Gelu @20
+ {X} | n = Neg(x); a = Mul(n, 0.70710677); e = Erf(a); g = Sub(1.0, e); {HALVED} | Gelu @20
- {X} | a = Mul(x, 0.70710677); e = Erf(a); g = Sub(1.0, e); {HALVED} | @20
- {X} | a = Mul(x, -0.70710677); e = Erf(a); g = Sub(e, 1.0); {HALVED} | @20
- {X} | {ERF} {HALVED}
- {X} | {ERF.replace("1.4142135", "1.4142")} {HALVED} | @20
- {X} | {ERF.replace("1.0", "1.001")} {HALVED} | @20
- {X} | {ERF.replace("Erf", "Tanh")} {HALVED} | @20
- {X} | {CUBE.replace("3.0", "2.0")} {TANH} {HALVED} | @20
- {X}, float[B,4] w | {ERF} h = Mul(w, 0.5); y = Mul(h, g) | @20
- {X} | {ERF} h = Mul(x, 0.5); y = Div(h, g) | @20
- {X} | {ERF} {HALVED}; z = Neg(g) | @20
- {X} | {ERF} h = Mul(x, 1e30); m = Mul(h, g); y = Mul(m, 5e-31) | @20
respell_gelu
+ {X} | {JAX_CUBE} {TANH} {HALVED} | Mul Pow Mul Add Mul Tanh Add Mul
- {X} | {CUBE} {TANH} {HALVED}
- {X} | {JAX_CUBE} {TANH} y = Mul(x, g)
fuse_hard_sigmoid
+ {X} | {RELU6} y = Div(c, 6.0) | HardSigmoid
- {X} | {RELU6} m = Mul(x, c); y = Div(m, 6.0) | @11
- {X} | {RELU6} g = Div(c, 6.0); y = Mul(x, g) | @11
+ {X} | {RELU6} m = Mul(c, 0.16666667); y = Mul(m, x) | HardSwish
+ {X} | m = Mul(x, 0.2); a = Sub(0.5, m); y = Clip(a, 0.0, 1.0) | HardSigmoid
+ {X} | a = Add(x, 3.0); r = Relu(a); c = Min(r, 6.0); y = Div(c, 6.0) | HardSigmoid
+ {X} | m = Mul(x, 2.0); d = Sub(m, x); a = Add(d, 0.5); y = Clip(a, 0.0, 1.0) | Mul Sub HardSigmoid
- {X} | {RELU6} y = Div(c, 5.0)
- {X} | {RELU6} y = Div(6.0, c)
- {X} | {RELU6.replace("0.0", "-1.0")} y = Div(c, 6.0)
- {X} | {RELU6} y = Div(c, 6.0); z = Neg(c)
- {X} | a = Add(x, W[4]); y = Clip(a, 0.0, 1.0)
- int64[N] x | a = Add(x, 3); y = Clip(a, 0, 1)
- {X} | a = Sub(x, 1e6); c = Clip(a, 0.0, 6.0); y = Div(c, 6.0)
+ {X} | m = Mul(x, 1e-30); n = Mul(m, 1e-30); a = Add(n, 0.5); y = Clip(a, 0.0, 1.0) | Mul Mul HardSigmoid
- {X} | {RELU6} d = Div(c, 6.0); y = Ceil(d)
fuse_hard_swish
+ {X} | g = HardSigmoid<alpha=0.1666667>(x); y = Mul(g, x) | HardSwish
- {X} | g = HardSigmoid(x); y = Mul(g, x)
- {X} | g = HardSigmoid<alpha=0.1666667, beta=0.4>(x); y = Mul(g, x)
fuse_mish
+ {X} | s = Softplus(x); t = Tanh(s); y = Mul(x, t) | Mish
- {X} | s = Softplus(x); t = Tanh(s); y = Mul(x, t) | @17
- {X} | z = Softplus(x); t = Tanh(z); y = Mul(x, t)
fuse_softplus
+ {X} | t = Tanh(x); {LOG1P_EXP} y = Neg(l) | Tanh Softplus Neg
- float[B,4] t | {LOG1P_EXP} y = Neg(l)
drop_softplus_guard
+ {X} | s = Softplus(x); g = Greater(x, 20.0); y = Where(g, x, s) | Softplus
+ {X} | b = Abs(x); t = Neg(b); {LOG1P_EXP} r = Relu(x); y = Add(r, l) | Softplus
- {X} | s = Softplus(x); g = Greater(x, 1.0); y = Where(g, x, s)
- float16[B,4] x | b = Abs(x); t = Neg(b); s = Softplus(t); r = Relu(x); y = Add(r, s)
fuse_softmax
+ float[B,4,3] x | {SHIFTED} y = Div(e, t) | Softmax
+ {X} | {OLD_SHIFTED} y = Div(e, t) | Softmax @11
+ {X} | {SHIFTED.replace("s = Sub(x, m)", "f = Max(-inf, m); s = Sub(x, f)")} y = Div(e, t) | Softmax
- {X} | {SHIFTED.replace("s = Sub(x, m)", "f = Max(0.0, m); s = Sub(x, f)")} y = Div(e, t)
- float[B,4,3] x | {OLD_SHIFTED} y = Div(e, t) | @11
- {X} | e = Exp(x); t = ReduceSum(e, [1]); y = Div(e, t)
- float[3,4] x | {SHIFTED.replace("[1]", "[0]", 1)} y = Div(e, t)
- {X} | {SHIFTED.replace("Max", "Min")} y = Div(e, t)
- {X} | {SHIFTED} y = Div(e, t); z = Neg(e)
fuse_log_softmax
+ {X} | {SHIFTED} l = Log(t); y = Sub(s, l) | LogSoftmax
- {X} | {SHIFTED} l = Log(t); y = Sub(x, l)
- double[B,4] x | {SHIFTED} l = Log(t); y = Sub(s, l)
fuse_log_of_softmax
+ {X} | t = Tanh(x); s = Softmax(t); y = Log(s) | Tanh LogSoftmax
- {X} | s = Softmax(x); y = Log(s)
""")
def test_rule(case):
    check(case)


@cases(f"""
gate_by_hard_sigmoid
+ {X} | {RELU6} m = Mul(x, c); y = Div(m, 6.0) | HardSigmoid Mul @11
- {X} | {RELU6} m = Mul(x, c); y = Div(m, 5.0) | @11
""")
def test_rule_on_request(case):
    check(case, target=Target("gates", prefers=["gate_by_hard_sigmoid"]))


def test_constants_match_to_the_rounding_of_float16():
    half = model("float16[B,4] x", f"{CUBE} {TANH} {HALVED}", opset=20, floats="float16")
    assert operators(check_rule(half, "fuse_gelu")) == {"Gelu": 1}


def test_operand_of_unknown_type_is_left_alone():
    unknown = model("float[B,4] w", f"x = acme.Thing(w); {ERF} {HALVED}", opset=20)
    unknown.opset_import.add(domain="acme", version=1)
    assert operators(optimize(unknown)) == operators(unknown)
