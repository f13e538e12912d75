from rule_tables import cases, check

ROWS = "r = Reshape(x, [6,4]);"


@cases(f"""
fuse_gemm
+ float[B,4] x | m = MatMul(x, W[4,3]); y = Add(W[3], m) | Gemm
+ float[B,K] x, float[3,K] w, float[B,3] c | m = Gemm<transB=1, alpha=2.0, beta=3.0>(x, w); y = Add(m, c)
  | Gemm
- float[B,S,4] x | m = MatMul(x, W[4,3]); y = Add(m, W[3])
- float[B,4] x | m = MatMul(x, W[4,1]); y = Add(m, W[3])
- int64[B,4] x, int64[4,3] w | m = MatMul(x, w); y = Add(m, [1,2,3])
- int8[2,4] q | x = DequantizeLinear(q, 0.5); m = MatMul(x, W[4,3]); y = Add(m, W[3])
fold_transpose_into_gemm
+ float[4,B] x, float[3,4] w | a = Transpose(x); b = Transpose<perm=[1,0]>(w); y = MatMul(a, b) | Gemm
+ float[B,4] x | a = Transpose(x); y = Gemm<transA=1, beta=0.5>(a, W[4,3], W[3]) | Gemm
+ float[3,3] x | a = Transpose(x); y = MatMul(a, a) | Gemm
- float[2,4,3] x | a = Transpose(x); y = MatMul(a, W[2,3])
- float[4,B] x | z = Transpose(x); y = MatMul(z, W[4,3])
- float[4,B] x | a = Transpose(x); y = MatMul(a, W[4,3]) | @10
drop_views_around_product
+ float[2,3,4] x | {ROWS} g = Gemm<transB=1>(r, W[5,4], W[5]); y = Reshape(g, [2,3,5]) | MatMul Add
+ float[B,3,4] x | r = Flatten<axis=2>(x); g = MatMul(r, W[4,5]); y = Reshape(g, [-1,3,5]) | MatMul
- float[2,3,4] x | {ROWS} g = MatMul(r, W[4,5]); y = Reshape(g, [3,2,5])
- float[2,3,4] x | {ROWS} g = Gemm(r, W[4,5], W[6,1]); y = Reshape(g, [2,3,5])
- float[2,3,4] x | {ROWS} g = Gemm<alpha=2.0>(r, W[4,5], W[5]); y = Reshape(g, [2,3,5])
- float[2,3,4] x, float[5,4] w | {ROWS} g = Gemm<transB=1>(r, w); y = Reshape(g, [2,3,5])
- float[2,3,4] x | r = Reshape(x, [12,2]); g = MatMul(r, W[2,2]); y = Reshape(g, [2,3,4])
- float[2,3,4] x, int8[4,5] q | w = DequantizeLinear(q, 0.5); {ROWS} g = Gemm(r, w, W[5]);
  y = Reshape(g, [2,3,5])
+ float[B,S,4] x | r = Reshape(x, [-1,4]); p = Gemm<beta=0.0>(r, W[4,6]); s = Shape<end=2>(x);
  t = Concat<axis=0>(s, [2,3]); y = Reshape<allowzero=1>(p, t) | MatMul Reshape
+ float[2,3,2,2] x | {ROWS} g = MatMul(r, W[4,5]); y = Reshape(g, [2,3,5]) | Reshape MatMul
- float[2,3,4] x | {ROWS} g = Gemm<beta=0.5>(r, W[4,5], W[5]); y = Reshape(g, [2,3,5])
drop_zero_bias
+ float[B,2,5] x | b = Mul(W[3], 0.0); y = Conv(x, W[3,2,2], b) | Conv
+ float[B,4] x | y = Gemm<transB=1>(x, W[3,4], 0.0) | Gemm
- float[B,4] x | y = Gemm(x, W[4,3], 0.0) | @9
- float[B,4] x | y = Gemm(x, W[4,3], W[3])
- float[B,K] x, float[K,3] w | y = Gemm(x, w, 0.0)
simplify_einsum
+ float[2,3,4] x | y = Einsum<equation="abc->cab">(x) | Transpose
+ float[2,3,4] x, float[2,4,5] w | y = Einsum<equation="bij, bjk -> bik">(x, w) | MatMul
+ float[2,3,4] x, float[2,4,5] w | y = Einsum<equation="...ij,...jk->...ik">(x, w) | MatMul
+ float[2,3,4] x | y = Einsum<equation="bsd,hd->bsh">(x, W[5,4]) | MatMul
- float[2,3,4] x, float[5,4] w | y = Einsum<equation="bsd,hd->bsh">(x, w)
- float[3,3] x | y = Einsum<equation="ii->i">(x)
- float[3,3] x | y = Einsum<equation="ij->i">(x)
- float[3,3] x | y = Einsum<equation="ij,jk">(x, W[3,3])
- float[3,3] x | y = Einsum<equation="ij,jk->ki">(x, W[3,3])
- float[3,1] x | y = Einsum<equation="ij,jk->ik">(x, W[3,3])
- float[3,3,3] x | y = Einsum<equation="bij,ijk->bik">(x, W[3,3,3])
- float[3,3,3] x | y = Einsum<equation="bij,bjk->ik">(x, W[3,3,3])
""")
def test_rule(case):
    check(case)
