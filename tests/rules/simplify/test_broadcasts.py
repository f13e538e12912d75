from rule_tables import cases, check


@cases("""
leave_to_broadcasting
+ float[N,M] x, float[M] w | s = Shape(x); e = Expand(w, s); y = Sub(e, x) | Sub
+ float[N] x, bool[N] c | s = Shape(x); f = ConstantOfShape(s); y = Where(c, x, f) | Where
- float[N,1] x, float[1] w | e = Expand(w, [3]); y = Sub(x, e)
- float[N] x, float[M] v, float w | s = Shape(v); e = Expand(w, s); y = Sub(x, e)
expand_afterwards
+ float[N] x | e = Expand(x, [3,1]); y = Sub(e, 2.0) | Sub Expand
+ int64[2] s | f = ConstantOfShape(s); y = Cast<to=7>(f) | ConstantOfShape
- float[N] x | z = Expand(x, [3,1]); y = Neg(z)
- float[2] x, float[M] w | s = Shape(w); t = Concat<axis=0>(s, [1]); e = Expand(x, t); y = Sub(e, W[4,1])
- float[N] x | e = Expand(x, [3,1]); y = Cast<to=8>(e)
- int64[0] x, int64[0] w | e = Expand(x, [3,1]); y = Div(e, w)
fill_instead_of_expand
+ float[N] x | s = Shape(x); y = Expand(2.0, s) | Shape ConstantOfShape
- float[N] x | s = Shape(x); y = Expand(W[1,1], s)
- float[N] x | s = Shape(x); y = Expand(W[2], s)
- float[N] x | s = Shape(x); y = Expand(2.0, s) | @8
fill_final_shape
+ float[N,2] x | s = Shape(x); f = ConstantOfShape(s); y = Transpose(f) | Shape Gather ConstantOfShape
- float[N,2] x | s = Shape(x); f = ConstantOfShape(s); y = Trilu(f)
merge_expands
- float[1,2] x | f = Cast<to=7>(x); t = ReduceMax<keepdims=0>(f, [0]); c = Clip(t, 2, 3);
  u = Min(c, [3,1]); e = Expand(x, u); y = Expand(e, [4,1,1])
+ float[N,1] x | a = Expand(x, [1,3]); y = Expand(a, [2,1,1]) | Expand
- float[N,1] x | z = Expand(x, [1,3]); y = Expand(z, [2,1,1])
settle_expand_target
+ float[N,1] x | s = Shape<end=1>(x); t = Concat<axis=0>(s, [3]); y = Expand(x, t) | Expand
+ float[N] x | y = Expand(x, [1,1]) | Reshape
- float[N,1] x | s = Shape<end=1>(x); y = Expand(x, s)
- float[N,1] x | y = Expand(x, [1,3])
expand_instead_of_tile
+ float[N,1] x | y = Tile(x, [1,3]) | Expand
- float[N,1] x | y = Tile(x, [2,3])
transpose_before_tiling
+ float[N] x | s = Shape(x); r = Concat<axis=0>(s, [1]); t = Tile(W[2,3], r); y = Transpose(t)
  | Shape Concat Tile
- float[2,3] x | t = Tile(x, [2,1]); y = Transpose(t)
leave_batch_to_matmul
+ float[1,2,3] x, float[4,3,N] w | e = Expand(x, [4,1,1]); y = MatMul(e, w) | MatMul
- float[1,2,3] x, float[3,N] w | e = Expand(x, [4,1,1]); y = MatMul(e, w)
- float[1,2,1] x, float[4,3,N] w | e = Expand(x, [4,1,3]); y = MatMul(e, w)
""")
def test_rule(case):
    check(case)
