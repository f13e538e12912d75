from rule_tables import cases, check

from rewriter.testing import check_rule


@cases("""
drop_idle_clip
+ float[N] x | a = Relu(x); y = Relu(a) | Relu
+ float[N] x | a = Tanh(x); y = Clip(a, -2.0, 2.0) | Tanh
- float[N] x | a = Exp(x); y = Clip(a, 0.0)
- float[N] x | a = Tanh(x); y = Relu(a)
- float[N] x, float m | a = Tanh(x); y = Clip(a, m, 2.0)
- float[N] x | a = Abs(x); b = Neg(a); c = Clip(b, -inf, 0.0); y = Reciprocal(c)
drop_idle_extreme
+ float[N] x | a = Sigmoid(x); y = Max(-1.0, a) | Sigmoid
- float[N] x | a = Sigmoid(x); y = Min(0.5, a)
- float[N] x, float[N] w | a = Sigmoid(x); b = Clip(w, -3.0, -2.0); y = Max(a, b)
- int64[1] x | a = Clip(x, 0, 3); y = Max(a, [-1,-2])
+ float[N] x | a = Relu(x); b = Max(a, 0.0); c = Add(b, 1.0); y = Div(x, c) | Relu Add Div
- float[N] x | a = Relu(x); b = Max(a, 0.0); c = Sqrt(b); y = Div(1.0, c)
merge_clips
+ float[N] x | a = Max(x, -0.5); y = Min(0.5, a) | Clip
+ float[N] x | a = Relu(x); y = Clip<min=-1.0, max=0.5>(a) | Clip @9
+ float[N] x | a = Clip(x, -1.0); y = Relu(a) | Clip
+ float[N] x | a = Min(x, -1.0); y = Max(a, 1.0) | Clip
+ float[N] x | a = Relu(x); y = Max(a, 0.5) | Max
+ int64[N] x | a = Min(x, 2); y = Max(a, -1) | Clip
- double[N] x | a = Cast<to=11>(0.5); b = Neg(a); c = Min(x, a); y = Max(c, b) | @11
- float[N] x | a = Relu(x); b = Abs(W[1,1]); y = Min(a, b)
- float[N] x, float m | a = Relu(x); y = Min(a, m)
- float[N] x | z = Relu(x); y = Min(z, 0.5)
+ float[N] x | a = Max(x, 0.0); b = Min(a, 6.0); y = Div(b, 5.0) | Clip Div
+ float[N] x | a = Max(x, -1.0); b = Min(a, 6.0); y = Reciprocal(b) | Clip Reciprocal
- float[N] x | a = Max(x, 0.0); b = Min(a, 6.0); y = Reciprocal(b)
- float[N] x | a = Max(x, 0.0); b = Min(a, 6.0); y = Pow(b, -1.0)
- float[N] x | a = Max(x, 0.0); b = Min(a, 6.0); y = Cast<to=8>(b)
merge_constant_extremes
+ float[N,3] x | a = Max(x, W[3]); y = Max(W[3], a) | Max
- float[2,3] x | a = Max(x, W[3]); y = Max(W[2,1], a)
- float[N,3] x | w = Relu(W[3]); a = Min(w, x); b = Min(a, w); y = Reciprocal(b)
""")
def test_rule(case):
    check(case)


def test_sign_of_zero_is_kept_for_what_reads_a_branch():
    text = """g (bool c, float[1] x) => (float[1] y) <float zero = {0}, float six = {6}> {
        r = If<then_branch = t () => (float[1] a) { m = Max(x, zero) a = Min(m, six) },
               else_branch = e () => (float[1] b) { b = Neg(x) }>(c)
        y = Reciprocal(r) }"""
    check_rule(text, "merge_clips", fires=False, feeds={"c": True, "x": [-0.0]})
