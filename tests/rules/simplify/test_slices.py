from rule_tables import cases, check


@cases("""
settle_slice_bounds
+ float[N] x | s = Shape(x); y = Slice(x, [1], s) | Slice
+ float[N] x | p = Concat<axis=0>(x, W[2]); s = Shape(x); y = Slice(p, [1], s, [0], [2]) | Concat Slice
- float[N] x | s = Shape(x); e = Sub(s, [2]); y = Slice(x, [0], e)
- float[N] x, float[M] w | s = Shape(w); y = Slice(x, [1], s)
merge_slices
+ float[N,M] x | a = Slice(x, [1], [3], [0]); y = Slice(a, [-2], [9], [-1]) | Slice
+ float[N,M] x | a = Slice<starts=[1], ends=[3]>(x); y = Slice<starts=[0], ends=[-1], axes=[1]>(a) | Slice @9
+ float[N] x | a = Slice(x, [1], [9], [0], [2]); y = Slice(a, [1], [3]) | Slice
+ float[N] x | a = Slice(x, [1], [-1]); y = Slice(a, [0], [-2]) | Slice
+ float[9] x | a = Slice(x, [7], [-20], [0], [-2]); y = Slice(a, [1], [9]) | Slice
+ float[9] x | a = Slice(x, [7], [0], [0], [-1]); y = Slice(a, [-1], [-99], [0], [-3]) | Slice
+ float[N] x, float[M] w | s = Shape(w); a = Slice(x, [0], s); y = Slice(a, [1], [2147483647]) | Shape Slice
- float[N] x | a = Slice(x, [-3], [9]); y = Slice(a, [1], [2])
- float[N] x | a = Slice(x, [0], [5]); y = Slice(a, [0], [-1])
- float[N] x | a = Slice(x, [0], [-1]); y = Slice(a, [0], [2])
- float[N] x | a = Slice(x, [1], [-1], [0], [2]); y = Slice(a, [0], [-1])
- float[N] x | a = Slice(x, [5], [0], [0], [-1]); y = Slice(a, [1], [3])
- float[N] x, float[M] w | s = Shape(w); a = Slice(x, s, [2147483647]);
  y = Slice(a, [0], [9223372036854775806])
- float[N] x | z = Slice(x, [1], [5]); y = Slice(z, [1], [3])
- float[N,M] x, float[K] w | s = Shape(w); a = Slice(x, s, [9], [0]); y = Slice(a, [0], s, [1])
split_instead_of_slices
+ float[N,6] x | y = Slice(x, [2], [99], [1]); z = Slice(x, [0], [-4], [-1]) | Split
+ float[6,N] x | y = Slice<starts=[2], ends=[9]>(x); z = Slice<starts=[0], ends=[2]>(x) | Split @9
+ float[3,N] x | y = Gather(x, [0,1]); z = Gather(x, [-1]) | Split
- float[N,6] x | y = Slice(x, [3], [6], [1]); z = Slice(x, [0], [2], [1])
- float[N,6] x | y = Slice(x, [1], [6], [1]); z = Slice(x, [0], [2], [1])
- float[6,6] x | y = Slice(x, [3], [6], [1]); z = Slice(x, [0], [3], [0])
- float[6] x | y = Slice(x, [3], [6], [0], [2]); z = Slice(x, [0], [3])
- float[N] x | y = Slice(x, [2], [2147483647]); z = Slice(x, [0], [2])
slice_instead_of_split
+ float[N,6] x | a, y, b = Split<axis=1>(x, [1,2,3]) | Slice
- float[N,6] x | z, y, b = Split<axis=1>(x, [1,2,3])
- float[N] x | a, y = Split<num_outputs=2>(x)
split_without_reversing
+ float[N,2] x | r = Slice(x, [-1], [-9], [1], [-1]); y, z = Split<axis=1>(r, [1,1]) | Split
- float[N,3] x | r = Slice(x, [-1], [-9], [1], [-1]); y, z = Split<axis=1>(r, [1,2])
- float[N,3] x | r = Slice(x, [-1], [0], [1], [-1]); y, z = Split<axis=1>(r, [1,1])
- float[2,2] x | r = Slice(x, [-1], [-9], [0], [-1]); y, z = Split<axis=1>(r, [1,1])
merge_pads
+ float[N,2] x | a = Pad(x, [1,0,0,2]); y = Pad(a, [1,1], 0.0, [-1]) | Pad
+ float[N] x | a = Pad(x, [1,0], 2.0); y = Pad(a, [1,1], 2.0) | Pad
- float[N] x | a = Pad(x, [1,0], 2.0); y = Pad(a, [1,1])
- float[N] x | a = Pad(x, [1,0], -0.0); y = Pad(a, [1,1])
- float[4] x | a = Pad(x, [-1,0]); y = Pad(a, [1,1])
- float[4] x | a = Pad<mode="edge">(x, [1,0]); y = Pad(a, [1,1])
- float[4] x | z = Pad(x, [1,0]); y = Pad(z, [1,1])
pad_less
+ float[N] x | p = Pad(x, [1,2]); a = Slice(p, [1], [-2]); y = Neg(a) | Neg
+ float[N] x | p = Pad(x, [2,2], 3.0); y = Slice(p, [1], [-2]) | Pad
+ float[6] x | p = Pad(x, [1,2]); y = Slice(p, [2], [5]) | Slice
- float[6] x | p = Pad(x, [1,2]); y = Slice(p, [2], [8])
- float[6] x | p = Pad(x, [3,0]); y = Slice(p, [0], [2])
- float[6] x | p = Pad(x, [1,1]); y = Slice(p, [1], [7], [0], [2])
- float[N] x | p = Pad(x, [1,2]); y = Slice(p, [1], [4])
- float[N] x | z = Pad(x, [2,2]); y = Slice(z, [1], [-2])
""")
def test_rule(case):
    check(case)
