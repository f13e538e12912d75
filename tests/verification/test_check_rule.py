import pytest

from rewriter import OptionError, Value, op, rule
from rewriter.testing import check_rule, operators

NEGATED = "g (float[a, b] x) => (float[a, b] y) { n = Neg(x)  m = Neg(n)  y = Erf(m) }"


@rule("Neg(Neg(x))")
def cancel(x: Value) -> Value:
    return x


@rule("Abs(x)")
def ignore_sign(x: Value) -> Value:
    return x


@rule("Mul(x, Sub(x, x))")
def ignore_nan(x: Value) -> Value:
    return op.ConstantOfShape(op.Shape(x))


@rule("Sign(Cast(Size(x)))")
def assume_not_empty(x: Value, out: Value) -> Value:
    return op.Exp(op.Cast(op.Sub(op.Size(x), op.Size(x)), to=out.dtype))


def test_a_right_rule_passes_and_gives_the_result():
    assert operators(check_rule(NEGATED, cancel)) == {"Erf": 1}


def test_firing_must_be_as_expected():
    with pytest.raises(AssertionError, match="cancel fired"):
        check_rule(NEGATED, cancel, fires=False)
    with pytest.raises(AssertionError, match="ignore_sign did not fire"):
        check_rule(NEGATED, ignore_sign)


def test_a_misspelt_name_does_not_pass_for_not_firing():
    with pytest.raises(OptionError, match="no rule or group"):
        check_rule(NEGATED, "no_such_rule", fires=False)


def test_wrong_numbers_fail_unless_the_feed_avoids_them():
    text = "g (float[n] x) => (float[n] y) { a = Abs(x)  y = Erf(a) }"
    with pytest.raises(AssertionError, match="Output 'y' is wrong"):
        check_rule(text, ignore_sign)
    check_rule(text, ignore_sign, feeds={"x": [1, 2]})


def test_a_hidden_nan_fails_unless_switched_off():
    text = "g (float[n] x) => (float[n] y) { d = Sub(x, x)  y = Mul(x, d) }"
    with pytest.raises(AssertionError, match="NaN or an infinity is lost"):
        check_rule(text, ignore_nan)
    check_rule(text, ignore_nan, nonfinite=False)


def test_size_zero_is_tried_unless_it_is_assumed_away():
    text = "g (float[n] x) => (float y) { s = Size(x)  f = Cast<to=1>(s)  y = Sign(f) }"
    with pytest.raises(AssertionError, match=r"wrong on x\[0\]"):
        check_rule(text, assume_not_empty)
    check_rule(text, assume_not_empty, assume=["n >= 1"])


def test_an_original_that_never_ran_fails():
    text = "g (float[n] x) => (float[7, 11] y) <int64[2] s = {7, 11}> { y = Reshape(x, s) }"
    with pytest.raises(AssertionError, match="ran at no size"):
        check_rule(text, cancel, fires=False)
    check_rule(text, cancel, fires=False, sizes=[77])
