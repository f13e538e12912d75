import pytest
from shorthand import model

from rewriter.testing import check_rule, operators

TWO = "float[P,4] cache, float[S,4] x"
DIMS = "p = Shape<end=1>(cache); s = Shape<end=1>(x);"


@pytest.mark.parametrize(
    ("body", "fires"),
    [
        (DIMS + "t = Add(p, s); u = Unsqueeze(t, [0]); y = Abs(u)", True),
        ("e = Exp(x); a = Add(e, 1.0); y = Abs(a)", True),
        (DIMS + "t = Sub(p, [5]); y = Abs(t)", False),
        (DIMS + "t = Sub(p, s); y = Abs(t)", False),
        ("r = Relu(x); y = Abs(r)", False),  # Relu keeps -0.0
    ],
)
def test_abs_goes_only_where_nothing_is_negative(body, fires):
    result = check_rule(model(TWO, body), "drop_abs_of_nonnegative", fires)
    assert ("Abs" in operators(result)) != fires


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_equal_dims_are_computed_once(opset):
    body = """k = Concat<axis=0>(cache, x); a = Shape(k); b = Gather(a, 0);
        p = Shape(cache); s = Shape(x); t = Add(s, p); u = Gather(t, 0);
        r = Range(0, b, 1); q = Range(0, u, 1); y = Mul(r, q)"""
    left = operators(check_rule(model(TWO, body, opset=opset), "reuse_known_dims"))
    assert left["Range"] == 1
    assert "Concat" not in left  # only its shape was needed


def test_a_dim_that_depends_on_data_is_read_where_it_is_born():
    body = (
        """n = NonZero(x); t = Transpose(n); u = Neg(t); s = Shape(u); c = Gather(s, [0]); y = Mul(c, [2])"""
    )
    assert operators(check_rule(model("float[N] x", body), "reuse_known_dims")) == {
        "NonZero": 1,
        "Shape": 1,
        "Mul": 1,
    }


def test_a_sum_of_dims_needs_no_abs():
    assert "Abs" not in operators(
        check_rule(model(TWO, DIMS + "t = Add(p, s); y = Abs(t)"), "reuse_known_dims")
    )


def test_planning_is_no_worse_than_the_original():
    body = "s = Shape(x); d = Mul(s, [1,2,3]); e = Sub(d, [4,5,6]); y = Abs(e)"
    assert operators(check_rule(model("float[A,B,C] x", body), "reuse_known_dims", False)).total() == 4


@pytest.mark.parametrize("body", ["y = Add(i, [1])", "s = Squeeze(x); y = Shape(s)"])
def test_unknown_integers_stay(body):
    check_rule(model("float[N,1] x, int64[1] i", body), "reuse_known_dims", fires=False)
