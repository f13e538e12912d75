import pytest
from fuzz.check import default_refusal
from fuzz.isolation import apart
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


@pytest.mark.parametrize("perm", ["[1,0,2]", "[1,2,0]"])
def test_no_float16_matmul_comes_to_read_a_transpose_of_its_batch(perm):
    """A default session would crash, so it starts in a process of its own."""
    body = f"t = Transpose<perm={perm}>(x); m = MatMul(t, W[4,3]); y = Mul(m, 2.0)"
    folded = optimize(model("float16[4,N,4] x", body, floats="float16"))
    narrowed = optimize(model("float[4,N,4] x", body), precision="float16")
    other_operand = model(
        "float[4,N,4] x, float[N,4,4] u", f"t = Transpose<perm={perm}>(x); y = MatMul(u, t)"
    )
    for result in (folded, narrowed, optimize(other_operand, precision="float16")):
        assert apart(default_refusal, result) is None
