from rule_tables import cases, check


@cases("""
drop_idle_clip
+ float[N] x | a = Relu(x); y = Relu(a) | Relu
+ float[N] x | a = Tanh(x); y = Clip(a, -2.0, 2.0) | Tanh
- float[N] x | a = Exp(x); y = Clip(a, 0.0)
- float[N] x | a = Tanh(x); y = Relu(a)
- float[N] x, float m | a = Tanh(x); y = Clip(a, m, 2.0)
drop_idle_extreme
+ float[N] x | a = Sigmoid(x); y = Max(-1.0, a) | Sigmoid
- float[N] x | a = Sigmoid(x); y = Min(0.5, a)
- float[N] x, float[N] w | a = Sigmoid(x); b = Clip(w, -3.0, -2.0); y = Max(a, b)
- int64[1] x | a = Clip(x, 0, 3); y = Max(a, [-1,-2])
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
merge_constant_extremes
+ float[N,3] x | a = Max(x, W[3]); y = Max(W[3], a) | Max
- float[2,3] x | a = Max(x, W[3]); y = Max(W[2,1], a)
""")
def test_rule(case):
    check(case)
