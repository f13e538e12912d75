from rule_tables import cases, check

MASKS = "n = Not(c); p = Cast<to={0}>(c); q = Cast<to={0}>(n); u = Mul(p, a); v = Mul(b, q); y = Add(v, u)"


@cases(f"""
compare_integers
+ int32[N] x | f = Cast<to=1>(x); y = Less(f, 0.0) | Less
+ int64[N] x | f = Cast<to=1>(x); y = GreaterOrEqual(1.0, f) | GreaterOrEqual
- int64[N] x | f = Cast<to=1>(x); y = Less(f, 0.5)
- int64[N] x | f = Cast<to=1>(x); y = Equal(f, 16777216.0)
- double[N] x | f = Cast<to=1>(x); y = Less(f, 1.0)
choose_instead_of_masking
+ bool[N] c, int32[N] a, int32[2,N] b | {MASKS.format(6)} | Where
- bool[N] c, float[N] a, float[N] b | {MASKS.format(1)}
""")
def test_rule(case):
    check(case)
