import re

from rule_tables import cases, check


@cases("""
slice_instead_of_gather
+ float[N,2] x | s = Shape(x); n = Gather(s, 0); r = Range(0, n, 1); a = Gather(x, r); y = Neg(a) | Neg
+ float[9,2] x, float[N] w | n = Size(w); r = Range(1, n, 2); y = Gather(x, r)
+ float[N,M] x | y = Gather<axis=1>(x, [1,3,5]) | Slice
+ float[N,1] x | a = Gather<axis=1>(x, [-1]); y = Neg(a) | Neg
- float[6] x | y = Gather(x, [1,2,4])
- float[6] x | y = Gather(x, [-1,0,1])
- float[6] x | y = Gather(x, [2,1,0])
- float[6] x | y = Gather(x, [2,2])
- float[9] x, float[N] w | n = Size(w); z = Range(0, n, 1); y = Gather(x, z)
gather_in_final_shape
+ float[N,4] x | a = Slice(x, [1], [2], [1]); y = Squeeze(a, [1]) | Gather
+ float[N,M] x | p = Concat<axis=1>(x, x); a = Gather<axis=1>(p, -1); y = Unsqueeze(a, [1])
- float[N,4] x | a = Slice(x, [1], [3], [1]); y = Unsqueeze(a, [1])
- float[2,4] x | a = Slice(x, [1], [2], [1]); y = Reshape(a, [1,2])
- float[N,4] x | z = Slice(x, [1], [2], [1]); y = Squeeze(z, [1])
- float[N,6] x, int64[2] i | a = Gather<axis=1>(x, i); y = Unsqueeze(a, [1])
- float[N,3] x | g = Gather<axis=1>(x, []); s = Shape<end=1>(x); k = Concat<axis=0>(s, s, [0]);
  y = Reshape<allowzero=1>(g, k)
gather_before_repeating
+ float[N] x | s = Shape(x); i = Expand(1, s); y = Gather(W[3,2], i) | Shape Concat Expand
- int64[2] i | e = Expand(i, [3,2]); y = Gather(W[3,2], e)
- float[5,2] x, bool[N] c | t = Cast<to=16>(x); i = Cast<to=7>(c); e = Expand(i, [3,1]); g = Gather(t, e);
  y = Cast<to=1>(g)
gather_instead_of_gather_nd
+ float[6,2] x, int64[N] i | c = Unsqueeze(i, [1]); y = GatherND(x, c) | Gather
- float[6,6] x, int64[2] i | c = Unsqueeze(i, [0]); y = GatherND(x, c)
- float[2,6] x, int64[2] i | c = Unsqueeze(i, [1]); y = GatherND<batch_dims=1>(x, c)
drop_overwritten_scatter
+ float[6] x, int64[1,1] i, float[1] u | a = ScatterND(x, i, W[1]); y = ScatterND(a, i, u) | ScatterND
- float[6] x, int64[1,1] i, float[1] u | a = ScatterND(x, i, W[1]); y = ScatterND<reduction="add">(a, i, u)
shift_range
+ float[N] x | n = Size(x); r = Range(1, n, 2); y = Add(r, 3)
- float[N] x | n = Size(x); z = Range(1, n, 2); y = Add(z, 3)
- float[N] x, int64 k | n = Size(x); r = Range(1, n, 2); y = Add(r, k)
- float[N] x | n = Size(x); r = Range(0, n, 1); y = Add(r, 9223372036854775805)
fill_even_differences
+ float[N] x | n = Size(x); r = Range(0, n, 1); a = Slice(r, [1], [9223372036854775807]); b = Slice(r, [0], [-1]);
  y = Sub(a, b)
+ float[N] x | n = Size(x); r = Range(0, n, 1); f = Slice(r, [0], [1]); g = Sub(f, 1);
  c = Concat<axis=0>(g, r); s = Shape(x); a = Slice(c, [0], s); y = Sub(r, a) | Shape ConstantOfShape
- float[N] x | n = Size(x); r = Range(0, n, 1); f = Slice(r, [0], [1]); g = Sub(f, 2);
  c = Concat<axis=0>(g, r); s = Shape(x); a = Slice(c, [0], s); y = Sub(r, a)
- float[N] x | n = Size(x); r = Range(0, n, 1); f = Slice(r, [0], [1]); y = Sub(r, f)
""")
def test_rule(case):
    check(case)


def over_grid(table):
    """`grid(rows by columns)` makes `i`, the indices that PyTorch exports for `x[rows[:, None], columns]`."""
    steps = (
        r"s = Shape(u); n = Gather(s, 0); m = Gather(s, 1); r = Range(\1); c = Range(\2); "
        "d = Unsqueeze(r, [1]); e = Expand(d, s); f = Expand(c, s); g = Unsqueeze(e, [2]); "
        "h = Unsqueeze(f, [2]); i = Concat<axis=2>(g, h)"
    )
    return cases(re.sub(r"grid\((.*?) by (.*?)\)", steps, table))


@over_grid("""
gather_along_grid
+ float[N,M] u | grid(0, n, 1 by 0, m, 1); a = GatherND(u, i); y = Neg(a) | Neg
+ float[N,T] x, float[N,M] u | grid(0, n, 1 by 0, m, 1); y = GatherND(x, i)
+ float[N,9,2] x, float[N,3] u | grid(0, n, 1 by 1, 7, 2); y = GatherND(x, i) | Slice
+ float[2,T] x, float[2,3] u | grid(0, n, 1 by -1, -4, -1); y = GatherND(x, i) | Gather
- float[K,T] x, float[N,M] u | grid(0, n, 1 by 0, m, 1); y = GatherND(x, i)
- float[N,T,2] x, float[N,M] u | grid(0, n, 1 by 0, m, 1); y = GatherND(x, i)
- float[N,N] u | grid(0, n, 1 by 0, m, 1); j = Concat<axis=2>(h, g); y = GatherND(u, j)
- float[N,N] u | grid(0, n, 1 by 0, m, 1); j = Concat<axis=2>(g, g); y = GatherND(u, j)
- float[N,M] u | grid(0, n, 1 by 0, m, 1); y = GatherND<batch_dims=1>(u, h)
join_instead_of_scatter
+ float[N,M] x, float[N,M] u | grid(0, n, 1 by 0, m, 1); a = ScatterND(x, i, u); y = Neg(a) | Neg
+ float[N,5] x, float[N,2] u | grid(0, n, 1 by 0, 2, 1); y = ScatterND(x, i, u) | Slice Concat
+ float[N,5] x, float[N,2] u | grid(0, n, 1 by -2, 0, 1); y = ScatterND(x, i, u) | Slice Concat
+ float[3,N] x, float[3,N] u | i = Reshape([0,1,2], [3,1]); a = ScatterND(x, i, u); y = Neg(a) | Neg
- float[3,N] x, float[3,N] u | i = Reshape([2,1,0], [3,1]); y = ScatterND(x, i, u)
+ float[N,5] x, float[N,2] u | grid(0, n, 1 by 1, 3, 1); y = ScatterND(x, i, u)
+ float[4] x, float[2] u | i = Reshape([1,2], [2,1]); y = ScatterND(x, i, u)
- float[99] x, float[2] u | i = Reshape([1,2], [2,1]); y = ScatterND(x, i, u)
- float[4,N] x, float[2,N] u | i = Reshape([0,1], [2,1]); y = ScatterND(x, i, u)
- float[N,5] x, float[N,2] u | grid(0, n, 1 by -1, 1, 1); y = ScatterND(x, i, u)
- float[N,5] x, float[N,2] u | grid(0, n, 1 by 0, 4, 2); y = ScatterND(x, i, u)
- float[N,T] x, float[N,M] u | grid(0, n, 1 by 0, m, 1); y = ScatterND(x, i, u)
- float[N,M] x, float[N,M] u | grid(0, n, 1 by 0, m, 1); y = ScatterND<reduction="add">(x, i, u)
""")
def test_grid_of_ranges(case):
    tied = [
        f"{name} >= 0" for name in "NM" if re.search(rf"[\[,]{name}[],]", case[1])
    ]  # a name alone is no proof
    check(case, assume=tied, sizes=[(3, 5, 4), (3, 3, 3), (5, 6, 2), (0, 1, 3), (2, 3, 0), 1, 0])
