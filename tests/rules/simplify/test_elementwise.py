from rule_tables import cases, check


@cases("""
drop_neutral_operand
+ float[N] x | a = Add(0.0, x); b = Mul(a, 1.0); c = Div(b, 1.0); d = Pow(c, 1.0); y = Neg(d) | Neg
+ bool[N] x | t = Cast<to=9>(1); a = And(t, x); y = Not(a) | Not
+ int64[1] x | y = Sub(x, [0,0,0]) | Expand
- int64[N] x | y = Sub(x, [0,0,0])
- float[N] x | y = Sub(0.0, x)
- float[N] x | y = Div(1.0, x)
- float[N] x | y = Add(x, 1e-12)
- float[N] x | y = Mul(x, 0.0)
drop_neutral_weights
+ float[N,16] x | w = Mul(W[16], 0.0); a = Add(x, w); y = Neg(a) | Neg
- float[N,1] x | w = Mul(W[16], 0.0); y = Add(x, w)
- float[N,16] x | w = Pad(W[15], [1,0]); y = Add(x, w)
- float[N,16] x, float[N,1] v | w = Mul(W[16], 0.0); s = Sqrt(v); d = Div(x, s); y = Add(d, w)
drop_lone_operand
+ float[N] x | a = Sum(x); b = Max(a, a); y = Neg(b) | Neg
- float[N] x | y = Sum(x, x)
cancel_negations
+ float[N] x | a = Neg(x); b = Neg(a); y = Exp(b) | Exp
- float[N] x | a = Reciprocal(x); y = Reciprocal(a)
drop_repeated_function
+ float[N] x | a = Floor(x); y = Round(a) | Floor
- float[N] x | a = Floor(x); y = Sign(a)
drop_rounding_of_integers
+ int64[N] x | a = Cast<to=1>(x); y = Ceil(a) | Cast
- double[N] x | a = Cast<to=1>(x); y = Ceil(a)
drop_sign_under_abs
+ float[N] x | a = Neg(x); y = Abs(a) | Abs
absorb_negated_term
+ float[N] x, float[N] w | a = Neg(x); y = Add(a, w) | Sub
+ int64[N] x, int64[N] w | a = Neg(x); y = Sub(w, a) | Add
- float[N] x, float[N] w | a = Neg(x); y = Sub(a, w)
swap_negated_difference
+ float[N] x, float[N] w | a = Sub(x, w); y = Neg(a) | Sub
- float[N] x, float[N] w | z = Sub(x, w); y = Neg(z)
cancel_negated_factors
+ float[N] x, float[N] w | a = Neg(x); b = Neg(w); y = Div(a, b) | Div
- int32[N] x, int32[N] w | a = Neg(x); b = Neg(w); y = Mul(a, b)
divide_instead_of_inverting
+ float[N] x, float[N] w | s = Sqrt(w); r = Reciprocal(s); y = Mul(r, x) | Sqrt Div
+ float[N] x, int64[N] w | s = Cast<to=1>(w); r = Div(1.0, s); y = Mul(x, r) | Cast Div
- float[N] x, float[N] w | r = Reciprocal(w); y = Mul(r, x)
- float[N] x, float[N] w | s = Sqrt(w); z = Reciprocal(s); y = Mul(z, x)
- int64[N] x, int64[N] w | s = Max(w, 2); r = Div(1, s); y = Mul(x, r)
- float[N] x, int64[N] w | s = Cast<to=1>(w); r = Div(1.0, s); m = Mul(x, r); y = Floor(m)
mask_once
+ float[N] x, bool[N] b | m = Cast<to=1>(b); a = Mul(x, m); y = Mul(m, a) | Cast Mul
- float[N] x, int64[N] b | m = Cast<to=1>(b); a = Mul(x, m); y = Mul(m, a)
- float[N] x, float[N] b | m = Clip(b, 0.0, 1.0); a = Mul(x, m); y = Mul(m, a)
compare_with_itself
+ int64[N] x | y = Sub(x, x); z = Equal(x, x) | Shape ConstantOfShape ConstantOfShape
- float[N] x | y = Sub(x, x); z = Equal(x, x)
fill_with_proven_integer
+ int64[N] x | a = Max(x, 0); y = Less(a, 0) | Shape ConstantOfShape
- int64[N] x | a = Max(x, 0); y = Less(a, 1)
- float[N] x | a = Relu(x); y = GreaterOrEqual(a, 0.0)
drop_idle_remainder
+ int64[N] x | a = Clip(x, 0, 3); y = Mod(a, 4) | Clip
- int64[N] x | a = Clip(x, 0, 4); y = Mod(a, 4)
- int64[N] x | a = Clip(x, -1, 3); y = Mod(a, 4)
- int64[1] x | a = Clip(x, 0, 3); y = Mod(a, [4,5])
""")
def test_rule(case):
    check(case)
