"""Verification under the options that change what a result has to give."""

import numpy as np
import pytest
from onnx import numpy_helper

import rewriter
from rewriter import Value, VerificationError, op, rule, verify
from rewriter.testing import parse


def scaled(factor, dtype="float"):
    return parse(f"""g ({dtype}[n, 4] x) => ({dtype}[n, 4] y, int64[n, 1] top) <float c = {{{factor}}}>
        {{ factor = CastLike(c, x)  y = Mul(x, factor)  top = ArgMax<axis = 1>(y) }}""")


def test_each_float_outputs_accuracy_is_reported():
    result = verify(scaled(1), scaled(1.05))
    assert result.status == "different" and list(result.accuracy) == ["y"]
    figures = result.accuracy["y"]
    assert (figures.error, figures.cosine, figures.top_class) == pytest.approx((0.05, 1, 1), abs=1e-6)


def test_max_error_is_the_only_limit():
    assert verify(scaled(1), scaled(1.05), max_error=0.06)
    assert "past the limit of 0.04" in verify(scaled(1), scaled(1.05), max_error=0.04).reason
    flipped = verify(scaled(1), scaled(-1), max_error=3)
    assert flipped and "differ in 'top'" in flipped.runs[0].detail and flipped.accuracy["y"].top_class == 0


def test_narrowed_inputs_and_outputs_are_compared_only_where_loss_is_allowed():
    assert verify(scaled(1), scaled(1, "float16"), max_error=1e-3)
    assert verify(scaled(1), scaled(1, "float16")).status == "different"
    overflow = verify(scaled(1e6), scaled(1e6, "float16"), max_error=np.inf)
    assert overflow.status == "different" and "infinity appears in 'y'" in overflow.reason


def test_a_narrowed_result_may_lose_accuracy_up_to_max_error():
    model = parse(
        """g (float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, w)  b = MatMul(a, w)  y = Sin(b) }"""
    )
    weights = np.random.default_rng(0).standard_normal((64, 64)).astype("float32")
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    narrowed, result = rewriter.optimize_and_verify(model, precision="float16")
    assert result.accuracy["y"].error > 1e-3 and not verify(model, narrowed)
    _, result = rewriter.optimize_and_verify(model, precision="float16", feeds={"x": weights}, max_error=0.1)
    assert len(result.runs) == 1 and 1e-3 < result.accuracy["y"].error <= 0.1


def test_a_part_of_an_output_is_compared_with_that_part():
    optimized, result = rewriter.optimize_and_verify(scaled(2), outputs=["y[:, -1:]"])
    assert result and optimized.graph.output[0].type.tensor_type.shape.dim[1].dim_value == 1


FIXED = """g (float[1, n, 4] x) => (float[n, 4] y) <int64[2] s = {-1, 4}> { a = Softsign(x)  y = Reshape(a, s) }"""


def test_a_freed_batch_is_compared_item_by_item():
    _, result = rewriter.optimize_and_verify(parse(FIXED), dynamic_batch=True)
    assert {run.sizes.get("batch") for run in result.runs} == {None, 3}


def test_a_rewrite_that_mixes_the_items_is_found():
    @rule("Softsign(x)")
    def mixing(x: Value) -> Value:
        return op.CumSum(op.Div(x, op.Add(op.Abs(x), 1.0)), 0)

    assert rewriter.optimize_and_verify(parse(FIXED), rules=[mixing])
    with pytest.raises(VerificationError, match="batch=3") as caught:
        rewriter.optimize_and_verify(parse(FIXED), dynamic_batch=True, rules=[mixing])
    assert caught.value.verification.wrong_rewrite[0] == "mixing"


def test_what_a_result_gives_up_is_no_fault():
    @rule("Max(x, Neg(x))", gives_up="NaN becomes 0.")
    def magnitude(x: Value) -> Value:
        return op.Where(op.IsNaN(x), 0.0, op.Abs(x))

    model = parse("g (float[n] x) => (float[n] y) { m = Neg(x)  y = Max(x, m) }")
    _, result = rewriter.optimize_and_verify(
        model, rules=[magnitude], feeds=[{"x": [1, np.nan]}, {"x": [1, -2]}]
    )
    assert len(result.runs) == 1 and "left out" in result.notes[-1]
