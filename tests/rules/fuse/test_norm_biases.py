import numpy as np
import onnx
import pytest
from shorthand import model

from rewriter import Target
from rewriter.testing import check_rule, operators

TARGET = Target("unbiased", prefers=["norm_biases"])
FIRST = "x = LayerNormalization(h, gain, W[32]); p = MatMul(x, W[32,8]); a = Add(W[8], p); y = Relu(a);"
SECOND = "m = MatMul(y, W[8,32]); b = Add(m, W[32]); r = Add(b, x); z = LayerNormalization(r, W[32])"
GAIN = np.linspace(0.5, 2, 32)


def check(body, outputs, fires=True, gain=GAIN, rule="fold_biases_behind_norm", **options):
    text = model("float[B,S,32] h", body, outputs)
    text.graph.initializer.append(onnx.numpy_helper.from_array(gain.astype("f4"), "gain"))
    return operators(check_rule(text, rule, fires, **{"target": TARGET, "tolerance": 1e-5, **options}))


@pytest.mark.parametrize("gain", [GAIN, -GAIN, np.r_[0, 1e-9, -1, GAIN[3:]]])
def test_a_bias_goes_into_the_weights_whatever_the_gains(gain):
    assert "Add" not in check(FIRST, "y", gain=gain)


def test_tokens_far_from_zero_or_without_spread_stay_right():
    h = np.stack([np.full(32, 3), 20 + np.arange(32) % 3])[None].astype("f4")
    check(FIRST, "y", feeds={"h": h}, tolerance=1e-4)


def test_a_product_without_a_bias_makes_up_for_the_new_shift():
    check(FIRST + "z = MatMul(x, W[32,4])", "y, z")


def test_the_bias_of_a_residual_goes_too():
    left = check(FIRST + SECOND, "z", rule="cancel_biases_ahead_of_norm")
    assert left["Add"] + left["Sum"] + left["Sub"] == 1


@pytest.mark.parametrize(
    ("body", "outputs", "gain"),
    [
        (FIRST, "y, x", GAIN),  # the Sub would cost what the Add did
        (FIRST + SECOND, "z, r", GAIN),
        (FIRST + SECOND, "z", np.r_[1e-6, GAIN[1:]]),
        (FIRST + SECOND, "z", np.resize([1, -1], 32) * 50),
        (FIRST.replace("Normalization", "Normalization<axis=1>"), "y", GAIN),
        (FIRST.replace("W[8]", "large"), "y", GAIN),
        (FIRST.replace("W[8]", "W[1,2,8]"), "y", GAIN),
        (FIRST, "y", GAIN * 1e-4),  # beside the shift
    ],
)
def test_where_it_is_no_gain_or_not_precise_the_bias_stays(body, outputs, gain):
    check("large = Mul(W[8], 1e4);" + body, outputs, False, gain, sizes=[2])


def test_it_is_off_by_default():
    check(FIRST, "y", False, target="portable")


@pytest.mark.parametrize(
    ("offset", "axis", "fires"), [("c", -1, True), ("W[32]", -1, False), ("c", 1, False)]
)
def test_only_constants_that_differ_evenly_cancel(offset, axis, fires):
    body = f"""c = Add(gain, 0.5); a = Add(h, gain); n = Tanh(h); b = Sub(n, {offset}); r = Add(a, b);
        y = LayerNormalization<axis={axis}>(r, W[32])"""
    check(body, "y", fires, rule="cancel_biases_ahead_of_norm", sizes=[1, 2])
