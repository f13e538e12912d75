from rule_tables import cases, check


@cases("""
invert_comparison
+ int64[N] x | a = Less(x, 1); y = Not(a) | GreaterOrEqual
- float[N] x | a = Less(x, 1.0); y = Not(a)
- int64[N] x | a = Less(x, 1); y = Not(a) | @11
- int64[N] x | z = Less(x, 1); y = Not(z)
join_comparisons
+ float[N] x, float[N] w | a = Less(x, w); b = Equal(w, x); y = Or(b, a) | LessOrEqual
- float[N] x, float[N] w | a = Less(x, w); b = Equal(x, 1.0); y = Or(b, a)
drop_repeated_condition
+ bool[N] x, bool[N] w | a = And(x, w); y = And(w, a) | And
- bool[N] x, bool[N] w | a = Or(x, w); y = And(w, a)
negate_once
+ bool[N] x, bool[N] w | a = Not(x); b = Not(w); y = And(a, b) | Or Not
- bool[N] x, bool[N] w | z = Not(x); b = Not(w); y = And(z, b)
drop_comparison_of_boolean
+ bool[N] x | a = Cast<to=1>(x); y = Equal(a, 0.0) | Not
- bool[N] x | a = Cast<to=1>(x); y = Equal(a, 0.5)
- int32[N] x | a = Cast<to=7>(x); y = Equal(a, 1)
swap_arms
+ bool[N] c, float[N] x | n = Not(c); y = Where(n, x, 2.0) | Where
- bool[N] c, float[N] x | n = Not(c); a = Where(n, x, 2.0); y = Reciprocal(a)
drop_decided_where
+ float[N] x, float[N] w | c = Cast<to=9>(0); a = Where(c, x, w); y = Neg(a) | Neg
+ bool[3] c, float[1] x | y = Where(c, x, x) | Expand
- bool[N] c, float[N] x | y = Where(c, x, 2.0)
- bool[N] c, float[N] x | a = Where(c, x, x); y = Reciprocal(a)
skip_repeated_where
+ bool[N] c, float[N] x | a = Where(c, x, 2.0); y = Where(c, a, 3.0) | Where
- bool[N] c, float[N] x | a = Where(c, x, W[2,1]); y = Where(c, a, 3.0)
- bool[N] c, bool[N] d, float[N] x | a = Where(d, x, 2.0); y = Where(c, a, 3.0)
cast_instead_of_where
+ bool[N] c | y = Where(c, 1.0, 0.0) | Cast
- bool[N] c | y = Where(c, 1.0, -0.0)
- bool[1] c | y = Where(c, 1, [0,0])
""")
def test_rule(case):
    check(case)
