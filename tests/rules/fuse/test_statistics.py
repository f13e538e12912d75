from rule_tables import cases, check

X = "float[B,3,4] x"
MEANS = "b = ReduceMean(x, [2]); p = Mul(x, x); a = ReduceMean(p, [2]); q = Mul(b, b); d = Sub(a, q);"
ROOT = "v = Add(m, 0.1); y = Sqrt(v)"


@cases(f"""
fuse_mean
+ {X} | s = ReduceSum<keepdims=0>(x, [1,2]); y = Div(s, 12.0) | ReduceMean
+ {X} | s = ReduceSum(x, [1]); y = Mul(0.33333334, s) | ReduceMean @13
- {X} | s = ReduceSum(x, [1]); y = Mul(0.333, s)
- {X} | s = ReduceSum(x, [0]); y = Div(s, 3.0)
- int64[B,3] x | s = ReduceSum(x, [1]); y = Div(s, 3)
- {X} | s = ReduceSum(x, [1]); m = Mul(s, 0.33333334); y = Floor(m)
mean_instead_of_pool
+ {X} | u = GlobalAveragePool(x); c = Sub(x, u); p = Mul(c, c); a = GlobalAveragePool(p); b = GlobalAveragePool(c);
  q = Mul(b, b); d = Sub(a, q); m = Max(d, 0.0); v = Add(m, 0.1); r = Sqrt(v); f = Div(W[4], r); y = Mul(c, f)
  | LayerNormalization
- {X} | u = GlobalAveragePool(x); y = Mul(x, u)
- {X} | p = Mul(x, x); u = GlobalAveragePool(p); y = Sqrt(u)
center_variance
+ {X} | {MEANS} m = Max(0.0, d); {ROOT} | ReduceMean Sub Pow ReduceMean Add Sqrt
+ {X} | {MEANS} m = Relu(d); v = Add(m, 0.1); r = Sqrt(v); c = Sub(x, b); y = Div(c, r) | LayerNormalization
- {X} | {MEANS} y = Sqrt(d)
- {X} | {MEANS} y = Relu(d)
- {X} | {MEANS.replace("[2]", "[1]", 1)} m = Relu(d); {ROOT}
- {X}, float[B,3,4] w | {MEANS.replace("Mul(x, x)", "Mul(x, w)")} m = Relu(d); {ROOT}
fuse_sum_of_powers
+ {X} | p = Pow(x, 2.0); y = ReduceSum<keepdims=0>(p, [1]) | ReduceSumSquare @13
+ {X} | p = Abs(x); y = ReduceSum(p) | ReduceL1
- {X} | p = Pow(x, 3.0); y = ReduceSum(p, [1])
- {X} | z = Mul(x, x); y = ReduceSum(z, [1])
- {X} | p = Abs(x); y = ReduceSum<noop_with_empty_axes=1>(p)
fuse_length
+ {X} | p = Mul(x, x); s = ReduceSum(p, [0]); y = Sqrt(s) | ReduceL2
- float16[B,3] x | s = ReduceSumSquare(x, [1]); y = Sqrt(s)
""")
def test_rule(case):
    check(case)
