import pytest
from fuzz.runtime import session
from shorthand import model

from rewriter import Report, optimize
from rewriter.testing import operators


@pytest.mark.parametrize(("factor", "is_kept"), [("inf", True), ("2.0", False)])
def test_views_keep_an_infinite_factor_from_a_matmul(factor, is_kept):
    body = f"a = Transpose(x); b = Mul(a, {factor}); c = Transpose(b); y = MatMul(c, w)"
    result = optimize(model("float[2,N,4] x, float[4,3] w", body))
    session(result, optimizes=True)
    assert ("Transpose" in operators(result)) == is_kept


def test_a_slice_and_a_factor_behind_a_split_do_not_chase_each_other():
    body = "m = MatMul(x, W[2,8]); z, p = Split<axis=1>(m, [4,4]); s = Slice(p, [0], [1]); y = Mul(s, 0.25)"
    optimize(model("float[N,2] x", body, "y, z"), report=(report := Report()))
    assert report.rewrites < 10
