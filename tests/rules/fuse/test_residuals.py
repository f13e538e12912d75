from rule_tables import cases, check

X = "float[B,S,4] x"


@cases(f"""
sum_residual_before_normalization
+ {X}, float[B,S,4] w | a = Add(x, w); y = LayerNormalization(a, W[4]) | Sum LayerNormalization
- {X}, float[1,S,4] w | a = Add(x, w); y = LayerNormalization(a, W[4])
- float[B,4] x, float[B,4] w | a = Add(x, w); y = LayerNormalization(a, W[4])
- {X}, float[B,S,4] w | z = Add(x, w); y = LayerNormalization(z, W[4])
""")
def test_residuals(case):
    check(case, target="onnxruntime")
