from rule_tables import cases, check


@cases("""
keep_bias_a_vector
+ float[N,3,4] x | m = MatMul(x, W[4,5]); y = Add(W[1,1,5], m) | MatMul Add
+ float[N,3,4] x | m = MatMul(x, W[4,5]); y = Add(m, W[3,5]) | MatMul Sub
- float[N,3,4] x | m = MatMul(x, W[4,5]); y = Add(m, W[5])
- float[N,3,4] x | m = MatMul(x, W[4,5]); y = Add(m, W[1,1,1,5])
- float[N,3,4] x | z = MatMul(x, W[4,5]); y = Add(z, W[3,5])
- float[N,3,4] x, float[4,5] w | m = MatMul(x, w); y = Add(m, W[3,5])
""")
def test_rule(case):
    check(case)
