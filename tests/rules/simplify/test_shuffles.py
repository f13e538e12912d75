import pytest
from rule_tables import cases, check
from shorthand import model

from rewriter.testing import check_rule, operators


@cases("""
gather_shuffled_rows
+ float[N,16,8] x | a = Reshape(x, [0,4,4,8]); b = Slice(a, [1], [4], [1]); c = Slice(a, [0], [1], [1]);
  d = Concat<axis=1>(b, c); e, f = Split<axis=2>(d, [3,1]); g = Concat<axis=2>(f, e);
  h = Transpose<perm=[0,2,1,3]>(g); y = Reshape(h, [-1,4,8]) | Gather Reshape
+ float[N,4,8] x | a = Slice(x, [0], [4], [1], [2]); b = Slice(x, [1], [4], [1], [2]);
  y = Concat<axis=2>(b, a) | Gather Reshape
+ float[N,4,8] x | a = Slice(x, [1], [4], [1]); b = Slice(x, [0], [2], [1]); y = Concat<axis=1>(a, b) | Gather
- float[N,4,2] x | a = Slice(x, [1], [4], [1]); b = Slice(x, [0], [2], [1]); y = Concat<axis=1>(a, b)
- float[N,M,8] x | a = Slice(x, [1], [4], [1]); b = Slice(x, [0], [2], [1]); y = Concat<axis=1>(a, b)
- float[4,4,8] x | a = Slice(x, [1], [4], [0]); b = Slice(x, [0], [2], [0]); y = Concat<axis=0>(a, b)
- float[N,4,8] x | a = Slice(x, [1], [4], [1]); z = Slice(x, [0], [2], [1]); y = Concat<axis=1>(a, z)
- float[N,4,8] x, float[N,1,8] w | a = Slice(x, [1], [4], [1]); y = Concat<axis=1>(a, w)
""")
def test_rule(case):
    check(case)


@pytest.mark.parametrize(
    ("shape", "phases", "left"),
    [
        ("N,3,4,6", "00 01 10 11", {"SpaceToDepth": 1}),
        ("N,3,4,6", "00 10 01 11", {"Reshape": 2, "Transpose": 1}),
        ("N,3,4,6", "00 11 01 10", None),
        ("N,3,4,6", "00 01 10", None),
        ("N,3,H,6", "00 01 10 11", None),
    ],
)
def test_strided_slices_become_one_transpose(shape, phases, left):
    slices = [f"p{h}{w} = Slice(x, [{h},{w}], [99,99], [2,3], [2,2])" for h, w in phases.split()]
    body = "; ".join([*slices, f"y = Concat<axis=1>({', '.join(f'p{phase}' for phase in phases.split())})"])
    original = model(f"float[{shape}] x", body)
    result = check_rule(original, "transpose_instead_of_strided_slices", bool(left), sizes=[2, 4, 0])
    assert operators(result) == (left or {"Slice": len(slices), "Concat": 1})
