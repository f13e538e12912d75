from rule_tables import cases, check


@cases("""
merge_casts
+ float16[N] x | a = Cast<to=1>(x); b = Cast<to=10>(a); y = Neg(b) | Neg
+ bool[N] x | a = Cast<to=7>(x); y = Cast<to=1>(a) | Cast
+ int64[N] x | a = Cast<to=1>(x); y = Cast<to=9>(a) | Cast
+ int64[N] x | c = Clip(x, -99, 99); a = Cast<to=1>(c); y = Cast<to=6>(a) | Clip Cast
- float[N] x | a = Cast<to=10>(x); y = Cast<to=1>(a)
- float16[N] x | a = Cast<to=16>(x); y = Cast<to=1>(a)
- float[0] x | a = Cast<to=7>(x); y = Cast<to=1>(a)
- int64[N] x | a = Cast<to=1>(x); y = Cast<to=7>(a)
- int64[N] x | a = Cast<to=6>(x); y = Cast<to=7>(a)
- int8[N] x | a = Cast<to=2>(x); y = Cast<to=7>(a)
- int8[0] x | a = Cast<to=1>(x); y = Cast<to=2>(a)
- int64[N] x | a = Cast<to=9>(x); y = Cast<to=7>(a)
- int32[N] x | a = Cast<to=11>(x); y = Cast<to=8>(a)
""")
def test_rule(case):
    check(case)
