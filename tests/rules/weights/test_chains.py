from rule_tables import cases, check

X = "float[B,3] q"
BOUNDED = "x = Tanh(q);"
FIRST = "h = Gemm(x, W[3,6], W[6]);"
SECOND = "y = Gemm(h, W[6,2], W[2])"


@cases(f"""
merge_products
+ {X} | {BOUNDED} {FIRST} {SECOND} | Tanh Gemm
+ {X} | {BOUNDED} h = Gemm<transB=1, alpha=2.0, beta=0.5>(x, W[6,3], W[1,6]);
  y = Gemm<transB=1, beta=3.0>(h, W[2,6], 1.0)
  | Tanh Gemm
+ float[B,S,3] q | {BOUNDED} m = MatMul(x, W[3,6]); h = Add(W[6], m); p = MatMul(h, W[6,2]);
  y = Add(p, W[2]) | Tanh MatMul Add
+ {X} | {BOUNDED} h = MatMul(x, W[3,6]); p = MatMul(h, W[6,2]); y = Relu(p) | Tanh MatMul Relu
- float[B,3] x | {FIRST} {SECOND}
- {X} | {BOUNDED} h = MatMul(x, W[3,6]); p = MatMul(h, W[6,2]); y = Floor(p)
- {X} | {BOUNDED} h = MatMul(x, W[3,1]); y = MatMul(h, W[1,6])
- {X} | {BOUNDED} {FIRST} {SECOND}; z = Sin(h)
- {X}, float[3,6] w | {BOUNDED} h = MatMul(x, w); {SECOND}
- {X}, float[6] b | {BOUNDED} h = Gemm(x, W[3,6], b); {SECOND}
- float[2,3] q | {BOUNDED} h = Gemm(x, W[3,6], W[2,6]); {SECOND}
- float[6,3] q | {BOUNDED} {FIRST} y = Gemm<transA=1>(h, W[6,2])
- {X} | {BOUNDED} h = Gemm(x, W[3,6], -250.0); {SECOND}
- {X} | {BOUNDED} w = Sign(W[3,6]); h = MatMul(x, w); {SECOND}
- {X} | {BOUNDED} w = Mul(W[3,6], 1e-30); h = MatMul(x, w); {SECOND}
- int8[B,3] q | x = DequantizeLinear(q, 0.5); {FIRST} {SECOND}
""")
def test_rule(case):
    check(case)
