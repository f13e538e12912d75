from rule_tables import cases, check


@cases("""
flatten_concats
+ float[N,2] x, float[N,3] w | a = Concat<axis=1>(x, w); y = Concat<axis=-1>(w, a) | Concat
- float[N,2] x, float[N,3] w | a = Concat<axis=1>(x, w); y = Concat<axis=0>(a, a)
- float[N,2] x, float[N,3] w | z = Concat<axis=1>(x, w); y = Concat<axis=1>(w, z)
rejoin_pieces
+ float[N,5] x | a, b = Split<axis=1>(x, [2,3]); c = Concat<axis=1>(a, b); y = Neg(c) | Neg
+ float[6] x | a = Slice(x, [1], [3]); b = Slice(x, [3], [5]); y = Concat<axis=0>(a, b, x) | Slice Concat
- float[N,5] x | a, b = Split<axis=1>(x, [2,3]); y = Concat<axis=1>(b, a)
- float[N,4] x | a, b = Split<axis=1>(x, [2,2]); y = Concat<axis=0>(a, b)
- float[6] x, float[6] w | a = Slice(x, [0], [3]); b = Slice(w, [3], [6]); y = Concat<axis=0>(a, b)
- float[6] x | z = Slice(x, [1], [3]); b = Slice(x, [3], [5]); y = Concat<axis=0>(z, b)
take_from_parts
+ float[2] x, float[3] w | c = Concat<axis=0>(x, w); a, b = Split(c, [2,3]); y = Neg(a); z = Abs(b) | Neg Abs
+ float[N] x, float[M] w | c = Concat<axis=0>(x, w); s = Shape(x); a = Slice(c, [0], s); y = Neg(a) | Neg
+ float[2] x, float[4] w | z = Concat<axis=0>(x, w); y = Slice(z, [3], [5]) | Concat Slice
+ float[2] x, float[4] w | c = Concat<axis=0>(x, w, x); y = Slice(c, [0], [4]) | Concat Slice
- float[2] x, float[4] w | c = Concat<axis=0>(x, w); y = Slice(c, [1], [4])
- float[2] x, float[4] w | z = Concat<axis=0>(x, w, x); y = Slice(z, [0], [6])
- float[N] x, float[M] w | c = Concat<axis=0>(x, w); y = Slice(c, [0], [2])
- float[2,2] x, float[2,2] w | c = Concat<axis=0>(x, w); y = Slice(c, [0], [1], [1])
pick_stacked_part
+ float[N] x, float[N] w | a = Unsqueeze(x, [0]); b = Unsqueeze(w, [0]); c = Concat<axis=0>(a, b);
  d = Gather(c, -1); y = Neg(d) | Neg
+ float[2,N] x, float[3,N] w | c = Concat<axis=0>(x, w); y = Gather(c, 3) | Gather
- float[N] x, float[M] w | c = Concat<axis=0>(x, w); y = Gather(c, 1)
- float[2,2] x, float[2,2] w | c = Concat<axis=0>(x, w); y = Gather<axis=1>(c, 1)
gather_once
+ float[6,2] x, int64[4] i | j, k = Split(i, [1,3]); a = Gather(x, j); b = Gather(x, k);
  y = Concat<axis=0>(a, b) | Gather
- float[6,2] x, int64[N] i, int64[N] j | a = Gather(x, i); b = Gather(x, j); y = Concat<axis=1>(a, b)
- float[6,2] x, int64[N] i, int32[N] j | a = Gather(x, i); b = Gather(x, j); y = Concat<axis=0>(a, b)
- float[6,2] x, int64[N] i, int64[N] j | a = Gather(x, i); z = Gather(x, j); y = Concat<axis=0>(a, z)
- float[6,6] x, int64[6] i | a = Gather(x, i); b = Gather<axis=1>(x, i); y = Concat<axis=0>(a, b)
- float[6] x, float[6] w, int64[N] i | a = Gather(x, i); b = Gather(w, i); y = Concat<axis=0>(a, b)
""")
def test_rule(case):
    check(case)
