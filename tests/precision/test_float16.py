import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from narrowed import narrowed, normal
from shorthand import model

import rewriter
from benchmarks.cases import Case
from rewriter.precision.rounding import round_kernel_to_half
from rewriter.running.runtime import Runner

TRAPS = sorted((Path(__file__).parent / "traps").glob("*.onnxtxt"))
LAYERS = "h = MatMul(x, W[8,8]); a = Relu(h); y = MatMul(a, W[8,4])"


def half(inputs, body, outputs="y", opset=18, **options):
    return narrowed(model(inputs, body, outputs, opset), "float16", **options)


@pytest.mark.parametrize("target", ["portable", "onnxruntime"])
@pytest.mark.parametrize("path", TRAPS, ids=lambda path: path.stem)
def test_a_model_that_lists_of_operators_get_wrong(path, target):
    text = path.read_text()
    feeds = [json.loads(note) for note in re.findall(r"^# feed: (.*)", text, re.MULTILINE)]
    case = Case(onnx.parser.parse_model(text), {"feeds": feeds})
    result = narrowed(case.model, "float16", target=target)
    assert max(result.error(**feed) for feed in case.feeds()) < 0.01
    assert result.stored("f2") / 2 > 3 * result.stored("f4") / 4


def test_casts_stand_only_at_the_borders():
    result = half("float[N,8] x", LAYERS)
    assert result.ops == {"Cast": 2, "MatMul": 2, "Relu": 1}
    assert result.stored("f4") == 0
    assert result.report.stored_bytes_after * 2 == result.report.stored_bytes_before
    assert [0 < result.error(x=normal(n, 8)) < 2e-3 for n in (0, 1, 5)] == [False, True, True]


def test_inputs_and_outputs_are_narrowed_on_request():
    result = half("float[N,8] x", LAYERS, narrow_io=True)
    assert "Cast" not in result.ops
    (y,) = Runner(result.model).run({"x": normal(2, 8).astype("f2")}).values()
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, Runner(result.original).run({"x": normal(2, 8)})["y"], atol=0.01)


def test_a_narrowed_model_stays_as_it_is():
    first = half("float[N,8] x", LAYERS + "; z = Softmax(y)", "z", keep="Softmax")
    again = narrowed(first.model, "float16")
    assert again.ops == first.ops
    assert again.type_of("Softmax") == np.float32


def test_quantized_parts_keep_their_types():
    body = """scale = Identity(0.1); q = QuantizeLinear(x, scale); d = DequantizeLinear(q, scale)
        r = Relu(d); p = QuantizeLinear(r, scale); e = DequantizeLinear(p, scale); y = Sigmoid(e)"""
    result = half("float[N,8] x", body, opset=21)
    assert "Cast" not in result.ops
    assert result.error(x=normal(2, 8)) == 0


def test_a_mask_that_the_caller_fills_is_added_in_float32():
    body = "s = MatMul(x, W[8,8]); t = Add(s, mask); p = Softmax(t); y = MatMul(p, W[8,8])"
    result = half("float[N,8] x, float[N,8] mask", body)
    assert result.type_of("Softmax") == np.float32
    assert result.error(x=normal(2, 8), mask=np.full((2, 8), np.finfo("f4").min)) < 0.01


def test_a_score_that_is_replaced_needs_no_float32():
    body = "s = MatMul(x, W[8,8]); t = Where(seen, s, -3e38); p = Softmax(t); y = MatMul(p, W[8,8])"
    result = half("float[2,8] x, bool[2,8] seen", body)
    assert result.type_of("Softmax") == np.float16
    assert result.error(x=normal(2, 8, scale=9), seen=np.arange(16).reshape(2, 8) > 11) < 0.01


@pytest.mark.parametrize(
    ("last", "dtype"), [("y = Tanh(c)", np.float16), ("t = Sqrt(c); y = Tanh(t)", np.float32)]
)
def test_a_cube_may_overflow_only_straight_into_tanh(last, dtype):
    result = half("float[N,8] x", f"h = MatMul(x, W[8,8]); a = Abs(h); c = Pow(a, 3.0); {last}")
    assert result.type_of("Pow") == dtype
    assert result.error(x=normal(2, 8, scale=300)) < 0.01


def test_the_logarithm_of_a_small_probability_stays_finite():
    result = half("float[N,8] x", "h = MatMul(x, W[8,8]); p = Sigmoid(h); y = Log(p)")
    assert result.type_of("Sigmoid") == np.float32
    assert result.error(x=normal(4, 8, scale=4)) < 0.01


def test_a_layer_behind_squares_computes_in_float32_on_float16_weights():
    result = half("float[N,8] x", "s = Mul(x, x); h = MatMul(s, W[8,8]); a = Abs(h); y = Log(a)")
    assert (result.type_of("MatMul"), result.stored("f4")) == (np.float32, 0)
    assert result.error(x=normal(2, 8, scale=500)) < 0.01


def test_a_counter_in_a_loop_goes_past_2048():
    body = """total, last = Loop(n, "", zero, x) <body = g (int64 i, bool go, float t, float[8] s) => (more, u, r) {
        more = Identity(go); one = Constant<value_float = 1.0>(); u = Add(t, one); r = Tanh(s) }>"""
    text = f"g (int64 n, float[8] x, float zero) => (float total, float[8] last) {{ {body} }}"
    source = rewriter.testing.parse(text.replace(";", "\n"))
    result = narrowed(source, "float16")
    feed = {"n": np.array(2101), "x": normal(8), "zero": np.zeros((), "f4")}
    assert Runner(result.model).run(feed)["total"] == 2101
    assert (result.type_of("Add"), result.type_of("Tanh")) == (np.float32, np.float16)


def test_a_scatter_that_accumulates_runs():
    body = 'h = MatMul(x, W[8,8]); y = ScatterND<reduction = "add">(h, where, h)'
    result = half("float[2,8] x, int64[2,1] where", body)
    assert result.error(x=normal(2, 8), where=np.array([[0], [0]])) < 0.01


def test_the_target_may_lack_an_operator_in_float16():
    result = half("float[N,8] x", LAYERS, target=rewriter.Target("t", without=["Relu(float16)"]))
    assert (result.type_of("Relu"), result.type_of("MatMul")) == (np.float32, np.float16)


def test_a_norm_that_is_spelled_out_for_an_old_opset_does_not_overflow():
    body = "h = MatMul(x, W[8,8]); n = LayerNormalization(h, W[8]); y = MatMul(n, W[8,8])"
    result = half("float[N,8] x", body, without=["LayerNormalization"])
    assert result.error(x=normal(2, 8, scale=500)) < 0.01


GROWING = "[grow] h = MatMul(x, w); a = Relu(h); [shrink] {} = MatMul(a, v)"
PLACES = {
    "main": GROWING.format("y"),
    "branch": "y = If(go) <then_branch = t () => (float[N,8] p) {"
    + GROWING.format("p")
    + "}, else_branch = e () => (float[N,8] q) { q = Neg(x) }>",
    "loop": 'y = Loop(n, "", x) <body = b (int64 i, bool on, float[N,8] s) => (bool more, float[N,8] p) {'
    + f"more = Identity(on); {GROWING.format('p').replace('(x, w)', '(s, w)')} }}>",
}


@pytest.mark.parametrize("place", PLACES)
def test_feeds_show_what_overflows(place):
    body = PLACES[place].replace(";", "\n")
    source = rewriter.testing.parse(f"g (float[N,8] x, bool go, int64 n) => (float[N,8] y) {{ {body} }}")
    for name, scale in (("w", 100), ("v", 1e-3)):
        source.graph.initializer.append(onnx.numpy_helper.from_array(normal(8, 8, scale=scale), name))
    feed = {"x": normal(2, 8, scale=500), "go": np.array(True), "n": np.array(1)}
    assert narrowed(source, "float16").error(**feed) == np.inf
    measured = narrowed(source, "float16", feeds=feed)
    assert measured.error(**feed) < 0.01
    assert "overflows" in measured.report.left_wide["grow"]
    assert not narrowed(source, "float16", feeds=feed | {"x": normal(2, 8)}).report.left_wide


def test_a_window_keeps_its_sum_and_its_zeros():
    kernel = normal(8, 8, 3, 3) * (normal(8, 8, 3, 3, seed=2) > -1)
    rounded = round_kernel_to_half(kernel)
    ours, plain = (np.linalg.norm((kernel - x).sum((2, 3))) for x in (rounded, kernel.astype("f2")))
    assert ours < plain / 4
    assert np.array_equal(rounded == 0, kernel == 0)
